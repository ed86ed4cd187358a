//go:build sdk

package servers_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// sharedFile declares files as a resource, and leaves edit_file out.
const sharedFile = `
resources:
  - name: file
    read: {protocol: mcp, name: read_text_file}
    write: {protocol: mcp, name: write_file, document: $.body.content}
    id: $.body.path
`

func TestFilesAsAResource(t *testing.T) {
	t.Parallel()
	w := workplace{t: t, dir: t.TempDir(), site: harness.New(t)}
	w.site.Policy(sharedFile)
	ann, bob := w.start(".", nodeServer(t, "filesystem", w.dir)), w.start(".", nodeServer(t, "filesystem", w.dir))
	var name string
	begin := func(file string, readers ...server) {
		name = file
		w.shell(`printf 'one\ntwo\n' > ` + name)
		for _, reader := range readers {
			reader.call("read_text_file", arguments{"path": filepath.Join(w.dir, name)})
		}
	}
	edit := func(s server, word string) {
		s.call("edit_file", arguments{"path": filepath.Join(w.dir, name), "edits": []arguments{{"oldText": word, "newText": strings.ToUpper(word)}}})
	}
	write := func(s server, content, refusal, want string) {
		t.Helper()
		with := arguments{"path": filepath.Join(w.dir, name), "content": content}
		result, err := s.session.CallTool(t.Context(), &mcp.CallToolParams{Name: "write_file", Arguments: with})
		check(t, err)
		if code, _ := result.Meta["dev.semel/code"].(string); code != refusal || w.shell("cat "+name) != want {
			t.Errorf("%s: got %q and the file %q, want %q and %q", name, code, w.shell("cat "+name), refusal, want)
		}
	}

	begin("own-edit", ann, bob)
	edit(ann, "one")
	edit(ann, "two")
	write(bob, "one\ntwo\nbob\n", "stale_write", "ONE\nTWO\n")
	write(ann, "ONE\nTWO\nann\n", "", "ONE\nTWO\nann\n")

	begin("edits-by-both", ann, bob)
	edit(bob, "one")
	edit(ann, "two")
	write(ann, "one\nTWO\nann\n", "stale_write", "ONE\nTWO\n")

	begin("sub-agents", ann, ann)
	write(ann, "ONE\ntwo\n", "", "ONE\ntwo\n")
	write(ann, "one\nTWO\n", "stale_write", "ONE\ntwo\n")

	begin("sub-agent-edits", ann, ann)
	edit(ann, "one")
	write(ann, "one\nTWO\n", "stale_write", "ONE\ntwo\n")
}
