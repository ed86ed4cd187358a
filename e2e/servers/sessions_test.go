//go:build sdk

package servers_test

import (
	"path/filepath"
	"testing"
)

func TestAMemorySessionEndsAlike(t *testing.T) {
	entities := func(names ...string) arguments {
		var all []arguments
		for _, name := range names {
			all = append(all, arguments{"name": name, "entityType": "person", "observations": []string{}})
		}
		return arguments{"entities": all}
	}
	endsAlike(t, `"knows"`, func(w workplace) (states string) {
		memory := w.start(".", nodeServer(t, "memory"), "MEMORY_FILE_PATH="+filepath.Join(w.dir, "memory.jsonl"))
		knows := arguments{"relations": []arguments{{"from": "B", "to": "C", "relationType": "knows"}}}
		tea := arguments{"observations": []arguments{{"entityName": "C", "contents": []string{"likes tea"}}}}
		for _, step := range []struct {
			tool string
			with arguments
		}{
			{"create_entities", entities("A")}, {"delete_entities", arguments{"entityNames": []string{"A"}}}, {"create_entities", entities("A")},
			{"create_entities", entities("B", "C")}, {"delete_entities", arguments{"entityNames": []string{"B"}}}, {"create_entities", entities("B", "C")},
			{"create_relations", knows}, {"delete_relations", knows}, {"create_relations", knows},
			{"add_observations", tea},
			{"delete_observations", arguments{"deletions": []arguments{{"entityName": "C", "observations": []string{"likes tea"}}}}},
			{"add_observations", tea}, {"add_observations", tea},
		} {
			memory.call(step.tool, step.with)
			states += memory.call("read_graph", arguments{})
		}
		return states + w.shell("cat memory.jsonl")
	})
}

func TestAFilesystemSessionEndsAlike(t *testing.T) {
	endsAlike(t, "notes/a.txt:one!!", func(w workplace) string {
		files := w.start(".", nodeServer(t, "filesystem", w.dir))
		at := func(name string) string { return filepath.Join(w.dir, name) }
		for range 2 {
			w.shell("rm -rf notes")
			files.call("create_directory", arguments{"path": at("notes")})
			for _, content := range []string{"one", "two", "one"} {
				files.call("write_file", arguments{"path": at("notes/a.txt"), "content": content})
			}
			for range 2 {
				files.call("edit_file", arguments{"path": at("notes/a.txt"), "edits": []arguments{{"oldText": "one", "newText": "one!"}}})
			}
			for _, move := range [][2]string{{"notes/a.txt", "b.txt"}, {"b.txt", "notes/a.txt"}} {
				files.call("move_file", arguments{"source": at(move[0]), "destination": at(move[1])})
			}
		}
		return w.shell("grep -r '' . | sort")
	})
}

func TestAGitSessionEndsAlike(t *testing.T) {
	endsAlike(t, "feat: work work start", func(w workplace) string {
		w.shell(`for repo in one two; do
			git init -q -b main $repo
			git -C $repo config user.name Agent
			git -C $repo config user.email agent@example.test
			git -C $repo commit -q --allow-empty -m start
		done`)
		for _, repo := range []string{"one", "two"} {
			git := w.start(repo, []string{"mcp-server-git"})
			call := func(tool string, with arguments) {
				with["repo_path"] = "."
				git.call(tool, with)
			}
			call("git_create_branch", arguments{"branch_name": "feat"})
			for _, branch := range []string{"feat", "main", "feat"} {
				call("git_checkout", arguments{"branch_name": branch})
			}
			for range 2 {
				for range 2 {
					w.shell("echo line >>" + repo + "/file")
					call("git_add", arguments{"files": []string{"."}})
				}
				call("git_commit", arguments{"message": "work"})
			}
		}
		return w.shell(`for repo in one two; do
			for branch in main feat; do echo $branch: $(git -C $repo log --format=%s $branch) $(git -C $repo rev-parse $branch^{tree}); done
			git -C $repo status --short --branch
		done`)
	})
}
