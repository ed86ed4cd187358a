//go:build sdk

package sdk

import (
	"strings"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// Each example has its own upstream, and ends by printing how many effects that saw.
func TestExamplesHaveTwoEffectsBareAndOneUnderSemel(t *testing.T) {
	for program, file := range map[string]string{"python": "langgraph_resume.py", "node": "openai-agents-repeat.mjs"} {
		t.Run(file, func(t *testing.T) {
			site, script := harness.New(t), "../../docs/examples/"+file
			site.Setenv("LANGSMITH_TRACING", "false")
			for want, output := range map[string]harness.Output{
				": 2\n": site.StartCommand(inSite(t, site, program, script)).Wait(),
				": 1\n": site.Semel("run", "--", program, script),
			} {
				if output.Code != 0 || !strings.HasSuffix(output.Stdout, want) {
					t.Errorf("got %+v, want it to end in %q", output, want)
				}
			}
		})
	}
}
