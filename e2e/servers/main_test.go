//go:build sdk

// Package servers_test puts the built binary, with no policy, between unchanged
// programs. .ci/suites/servers installs them.
package servers_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

type arguments = map[string]any

// workplace is a folder in which servers run, behind Semel if it has a site.
type workplace struct {
	t    *testing.T
	dir  string
	site *harness.Site
}

// server is one client's session.
type server struct {
	t       *testing.T
	session *mcp.ClientSession
}

// nodeServer returns the command of one of the reference servers.
func nodeServer(t *testing.T, name string, args ...string) []string {
	script, err := filepath.Abs("node_modules/@modelcontextprotocol/server-" + name + "/dist/index.js")
	check(t, err)
	return append([]string{"node", script}, args...)
}

// start runs a server in a folder of the workplace.
func (w workplace) start(folder string, args []string, variables ...string) server {
	command := exec.Command(args[0], args[1:]...)
	command.Env = os.Environ()
	if w.site != nil {
		command = w.site.Command(append([]string{"mcp", "--"}, args...)...)
	}
	command.Dir, command.Env = filepath.Join(w.dir, folder), append(command.Env, variables...)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(w.t.Context(), &mcp.CommandTransport{Command: command}, nil)
	check(w.t, err)
	w.t.Cleanup(func() { _ = session.Close() })
	return server{w.t, session}
}

// call returns the text of a tool's result, which must be no error.
func (s server) call(tool string, with arguments) string {
	s.t.Helper()
	result, err := s.session.CallTool(s.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: with})
	check(s.t, err)
	var text strings.Builder
	for _, block := range result.Content {
		if block, ok := block.(*mcp.TextContent); ok {
			text.WriteString(block.Text)
		}
	}
	if result.IsError {
		s.t.Fatalf("%s %v: %s", tool, with, text.String())
	}
	return text.String()
}

// shell runs a script in the workplace, and returns what it prints.
func (w workplace) shell(script string) string {
	w.t.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = w.dir
	output, err := command.CombinedOutput()
	if err != nil {
		w.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

// endsAlike plays a session without Semel and behind it, and compares the states
// that it returns. The state must hold the wanted text, or nothing was shown.
func endsAlike(t *testing.T, wanted string, play func(workplace) string) {
	t.Parallel()
	bare := play(workplace{t: t, dir: t.TempDir()})
	guarded := workplace{t: t, dir: t.TempDir(), site: harness.New(t)}
	if got := play(guarded); got != bare || !strings.Contains(bare, wanted) {
		t.Errorf("behind Semel:\n%s\nwithout it:\n%s", got, bare)
	}
	if len(guarded.site.Calls()) == 0 {
		t.Error("Semel guarded no call")
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
