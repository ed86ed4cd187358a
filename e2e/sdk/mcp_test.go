//go:build sdk

package sdk

import (
	"encoding/json"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/semel-proxy/semel/e2e/internal/harness"
	"github.com/semel-proxy/semel/e2e/internal/shop"
)

// mcpDriver is a client that has connected, and waits to make its call.
type mcpDriver struct {
	t       *testing.T
	process *harness.Process
	start   io.Closer
}

// startMCPDriver starts clients/mcp_call.py for the kinds "http" and "sse", and
// otherwise clients/mcp_call.mjs.
func startMCPDriver(t *testing.T, site *harness.Site, kind, arguments string, target ...string) *mcpDriver {
	t.Helper()
	program, script := "node", "clients/mcp_call.mjs"
	if kind == "http" || kind == "sse" {
		program, script = "python", "clients/mcp_call.py"
	}
	command := inSite(t, site, program, append([]string{script, kind, arguments}, target...)...)
	stdin, err := command.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	return &mcpDriver{t, site.StartCommand(command), stdin}
}

// inSite returns a command that runs another program as the site runs semel.
func inSite(t *testing.T, site *harness.Site, program string, args ...string) *exec.Cmd {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Fatal(err)
	}
	command := site.Command(args...)
	command.Path, command.Args[0] = path, path
	return command
}

func (d *mcpDriver) ready() {
	harness.Eventually(d.t, "the client to connect", func() bool { return d.process.Exited() || d.process.Stdout() != "" })
}

func (d *mcpDriver) result() *mcp.CallToolResult {
	d.t.Helper()
	_ = d.start.Close()
	output := d.process.Wait()
	var result mcp.CallToolResult
	if err := json.Unmarshal([]byte(strings.TrimPrefix(output.Stdout, "ready\n")), &result); err != nil || output.Code != 0 {
		d.t.Fatalf("the client failed: %v in %+v", err, output)
	}
	return &result
}

// marksOf fails the test unless each result is the first receipt.
func marksOf(t *testing.T, results ...*mcp.CallToolResult) map[any]int {
	t.Helper()
	marks := map[any]int{}
	for _, result := range results {
		if receipt, _ := json.Marshal(result.StructuredContent); string(receipt) != `{"id":1}` || result.IsError {
			t.Errorf("got %+v", result)
		}
		marks[result.Meta["dev.semel/outcome"]]++
	}
	return marks
}

func TestMCPClientsRaceOneToolCall(t *testing.T) {
	site := harness.New(t)
	site.Policy(`
routes:
  - {match: {protocol: mcp, name: create_payment}, same_by: {amount: $.body.amount}}`)
	gate := harness.NewGate(t)
	effects := site.Upstream(gate.Created)
	server := site.Upstream(shop.Handler(effects.URL))
	sidecars := []*harness.Sidecar{site.Sidecar("--upstream", server.URL), site.Sidecar("--upstream", server.URL)}

	var drivers []*mcpDriver
	for i, kind := range []string{"v1", "v2", "v2-stateless", "http", "v1-sse", "sse"} {
		path := "/mcp"
		if strings.HasSuffix(kind, "sse") {
			path = "/sse"
		}
		drivers = append(drivers, startMCPDriver(t, site, kind, `{"amount":7}`, sidecars[i%2].URL+path))
	}
	inGo, err := mcp.NewClient(&mcp.Implementation{Name: "go"}, nil).Connect(t.Context(),
		&mcp.StreamableClientTransport{Endpoint: sidecars[0].URL + "/mcp"}, &mcp.ClientSessionOptions{ProtocolVersion: "2025-03-26"})
	if err != nil {
		t.Fatal(err)
	}
	defer inGo.Close()
	for _, driver := range drivers {
		driver.ready()
	}

	for _, driver := range drivers {
		_ = driver.start.Close()
	}
	go func() { effects.WaitFor(1); gate.Open() }()
	result, err := inGo.CallTool(t.Context(), &mcp.CallToolParams{Name: "create_payment", Arguments: map[string]any{"amount": 7}})
	if err != nil {
		t.Fatal(err)
	}
	results := []*mcp.CallToolResult{result}
	for _, driver := range drivers {
		results = append(results, driver.result())
	}
	if marks := marksOf(t, results...); marks["executed"] != 1 || marks["replayed"] != len(drivers) {
		t.Errorf("the marks are %v", marks)
	}
	effects.WantCount(1)

	for _, revision := range []string{"2025-03-26", "2025-11-25", shop.Stateless} {
		if !slices.ContainsFunc(server.Requests(), func(r harness.Request) bool {
			return r.Header.Get("Mcp-Protocol-Version") == revision && strings.Contains(r.Body, "tools/list")
		}) {
			t.Errorf("no client spoke %s", revision)
		}
	}
}

func TestMCPClientsAcceptRefusalsAndRESTResults(t *testing.T) {
	site := harness.New(t)
	site.Policy(`
routes:
  - {match: {protocol: mcp, name: create_payment}, operation: pay, share: all, same_by: {amount: $.body.amount}}
  - {match: {path: /payments}, operation: pay, share: all, same_by: {amount: $.body.amount}}`)
	effects := site.Upstream(nil)
	sidecar := site.Sidecar("--upstream", site.Upstream(shop.Handler(effects.URL)).URL)
	sidecar.Post(effects.URL+"/payments", `{"amount":7}`).Want(t, http.StatusCreated, "executed")

	for _, kind := range []string{"v1", "v2-stateless", "http"} {
		refused := startMCPDriver(t, site, kind, `{}`, sidecar.URL+"/mcp")
		replayed := startMCPDriver(t, site, kind, `{"amount":7}`, sidecar.URL+"/mcp")
		if result := refused.result(); !result.IsError || result.Meta["dev.semel/code"] != "field_missing" {
			t.Errorf("%s: got %+v", kind, result)
		}
		marksOf(t, replayed.result())
	}
	marksOf(t, startMCPDriver(t, site, "v1-task", `{"amount":7}`, sidecar.URL+"/mcp").result())
	effects.WantCount(1)
}

// The client hands its child almost no environment, so only `semel mcp` can put
// the server's own calls behind the sidecar.
func TestAStdioServersOwnCallsAreGuarded(t *testing.T) {
	site := harness.New(t)
	effects := site.Upstream(nil)
	command := []string{harness.Binary(t), "mcp", "--state", site.State, "--", "node", "clients/mcp_server.mjs", effects.URL + "/payments"}
	for _, c := range []struct{ arguments, mark string }{
		{`{"amount":7}`, "executed"},
		{`{"amount":7}`, "replayed"},
		{`{"amount":7,"note":"another tool call, but the same POST"}`, "executed"},
	} {
		if marks := marksOf(t, startMCPDriver(t, site, "v1-stdio", c.arguments, command...).result()); marks[c.mark] != 1 {
			t.Errorf("%s: the marks are %v, want %s", c.arguments, marks, c.mark)
		}
	}
	effects.WantCount(1)
}
