//go:build unix

package mcp_test

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

var handshake = request("0", "initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}`) +
	"\n" + `{"jsonrpc":"2.0","method":"notifications/initialized"}` + "\n"

// startShop starts `semel mcp` around a shop, and writes a client's lines to it.
func startShop(t *testing.T, site *harness.Site, effects *harness.Upstream, lines ...string) (*harness.Process, io.WriteCloser) {
	t.Helper()
	command := site.Command("mcp", "--server", "shop", "--", os.Args[0], asShop, effects.URL)
	stdin, err := command.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	process := site.StartCommand(command)
	_, _ = io.WriteString(stdin, handshake+strings.Join(lines, "\n")+"\n")
	return process, stdin
}

func TestStdioAnswersCallsWrittenJustBeforeItsInputEnds(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	effects := site.Upstream(nil)
	pay := func(id string) string { return toolCall(id, "create_payment", `{"amount":7}`) }
	process, stdin := startShop(t, site, effects, pay("1"), pay(`"two"`), "["+pay("3")+"]")
	_ = stdin.Close()

	output := process.Wait()
	holds(t, output.Stdout, `"id":1,"result"`, `"id":"two","result"`, `[{"jsonrpc":"2.0","id":3,"result"`, "!banner", "!isError", "!inputSchema")
	holds(t, output.Stderr, "banner")
	if lines := strings.Count(output.Stdout, "\n"); lines != 4 || output.Code != 0 {
		t.Errorf("got %+v", output)
	}
	effects.WantCount(1)
}

func TestStdioFinishesAGuardedCallBeforeItObeysSIGTERM(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	gate := harness.NewGate(t)
	effects := site.Upstream(gate.Created)
	pay := toolCall("1", "create_payment", `{"amount":7}`)
	first, _ := startShop(t, site, effects, pay)
	effects.WaitFor(1)
	retry, stdin := startShop(t, site, effects, pay)
	harness.Eventually(t, "the retry's handshake", func() bool { return retry.Stdout() != "" })

	first.Signal(syscall.SIGTERM)
	site.WaitCall("running") // which also gives the signal time to do harm
	gate.Open()
	_ = stdin.Close()
	holds(t, retry.Wait().Stdout, "replayed")
	first.Wait()
	effects.WantCount(1)
}

func TestAStdioServerThatDiesLeavesItsCallUnknown(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	const dying = `read listing; echo "$listing" | sed 's/"method".*/"result":{"tools":[]}}/'; read call; exit 3`
	for range 2 {
		command := site.Command("mcp", "--", "sh", "-c", dying)
		command.Stdin = strings.NewReader(toolCall("1", "pay", "{}") + "\n")
		output := site.StartCommand(command).Wait()
		if holds(t, output.Stdout, `"id":1`, "outcome_unknown"); output.Code != 3 {
			t.Errorf("got %+v", output)
		}
	}
	if calls := site.Calls(); len(calls) != 1 || calls[0].Status != "unknown" {
		t.Errorf("the ledger has %+v", calls)
	}
}

func TestStdioSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	for cause, args := range map[string][]string{
		"no-such-server":      {"--", "no-such-server"},
		"only ASCII letters":  {"--server", "a/b", "--", "true"},
		"missing the command": {},
	} {
		output := site.Semel(append([]string{"mcp"}, args...)...)
		if holds(t, output.Stderr, cause); output.Stdout != "" || output.Code == 0 {
			t.Errorf("got %+v", output)
		}
	}
}

func TestOneCommandWithOtherSettingsIsAnotherServer(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Policy("routes: [{match: {name: refund_order}}]")
	effects := site.Upstream(nil)
	for _, run := range []struct {
		variables string
		total     int
	}{
		{"PGDATABASE=staging", 2}, {"PGDATABASE=prod", 4}, {"PGDATABASE=staging SHLVL=9 TMUX_PANE=2 CI_JOB_ID=7", 4}, {"PGDATABASE=prod", 4},
	} {
		command := site.Command("mcp", "--", os.Args[0], asShop, effects.URL)
		command.Env = append(command.Env, strings.Fields(run.variables)...)
		command.Stdin = strings.NewReader(handshake + toolCall("1", "create_payment", `{"amount":7}`) + "\n" + toolCall("2", "refund_order", `{}`) + "\n")
		holds(t, site.StartCommand(command).Wait().Stdout, `"id":1,"result"`, `"id":2,"result"`)
		effects.WantCount(run.total)
	}
}
