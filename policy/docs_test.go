package policy_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/semel-proxy/semel/policy"
)

// TestExamplesInTheDocsLoad takes each YAML block whose first line is "# policy".
func TestExamplesInTheDocsLoad(t *testing.T) {
	pages, _ := filepath.Glob("../README.md")
	err := filepath.WalkDir("../docs", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".md") {
			pages = append(pages, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	block, examples := regexp.MustCompile("(?ms)^ *```ya?ml\r?\n(.*?)^ *```"), 0
	checkSchema := policy.CheckAgainstSchema(t)
	topKey := regexp.MustCompile(`(?m)^(routes|profiles|resources|memory):`)
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, span := range block.FindAllSubmatchIndex(text, -1) {
			example := string(text[span[2]:span[3]])
			above := strings.Repeat("\n", strings.Count(string(text[:span[2]]), "\n")) // so that errors give the page's lines
			if strings.HasPrefix(strings.TrimSpace(example), "# policy") {
				examples++
				if _, err := policy.Load(page, []byte(above+example)); err != nil {
					t.Error(err)
				} else if err := checkSchema(example); err != nil {
					t.Errorf("%s:%d: an editor would refuse this: %v", page, len(above)+1, err)
				}
			} else if topKey.MatchString(example) && strings.Contains(example, "match:") {
				t.Errorf("%s:%d: this looks like a policy, so begin it with # policy", page, len(above)+1)
			}
		}
	}
	if examples == 0 {
		t.Error("no example was found")
	}
}
