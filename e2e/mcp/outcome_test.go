package mcp_test

import (
	"fmt"
	"io"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func toolError(text string) string {
	return fmt.Sprintf(`"result":{"isError":true,"content":[{"type":"text","text":%q}]}`, text)
}

func TestWhichErrorsShowThatAToolDidNothing(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Policy(`
routes:
  - {match: {name: notify}, unknown_when: "$[?search($.error, 'status 4[0-9][0-9]')]"}
  - {match: {name: page}, failed_when: $.error}
`)
	sidecar := site.Sidecar()
	for _, c := range []struct {
		tool, answer string
		sends        int64
	}{
		{"create_payment", `"error":{"code":-32602,"message":"Invalid tools/call result: content is required"}`, 1},
		{"create_payment", `"error":{"code":-32602,"message":"Invalid arguments: amount is required"}`, 2},
		{"create_payment", toolError("MCP error -32602: Output validation error: Invalid structured content for tool create_payment"), 1},
		{"create_payment", toolError("Error executing tool create_payment: 1 validation error for create_paymentOutput"), 1},
		{"create_payment", toolError("Error executing tool create_payment: 1 validation error for create_paymentArguments\ntimeout"), 2},
		{"send_email", toolError("Connection unexpectedly closed"), 1},
		{"send_email", toolError("Error: Timeout"), 1},
		{"send_email", toolError("read tcp 127.0.0.1:25: i/o timeout"), 1},
		{"send_email", toolError("dial tcp 127.0.0.1:25: i/o timeout"), 2},
		{"send_email", toolError("550 no such mailbox"), 2},
		{"send_email", toolError("timeout must be positive"), 2},
		{"frobnicate", toolError("the request timed out"), 2},
		{"notify", toolError("status 451 after DATA"), 1},
		{"page", toolError("the request timed out"), 2},
	} {
		server := newScript(site, func(e *exchange) {
			e.w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(e.w, `{"jsonrpc":"2.0","id":`+string(e.ID)+`,`+c.answer+`}`)
		})
		for id := range 2 {
			sidecar.Post(server.URL, toolCall(fmt.Sprint(id), c.tool, `{"to":"kim"}`), session("s")...)
		}
		if got := server.calls.Load(); got != c.sends {
			t.Errorf("%s, which answers %s, was called %d times; want %d", c.tool, c.answer, got, c.sends)
		}
	}
}

func TestASignedToolCallIsSentAsItCame(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	sidecar := site.Sidecar("--task", "t")
	for _, signature := range []string{"X-Signature: abc", "X-Hub-Signature-256: abc", "Authorization: HMAC-SHA256 abc"} {
		server, call := newScript(site, (*exchange).done), toolCall("1", "create_payment", `{"amount":7}`)
		sidecar.Post(server.URL, call, append(session("s"), signature)...).Want(t, 200, "executed")
		if got := server.Requests(); len(got) != 1 || got[0].Body != call {
			t.Errorf("with %s, the server got %v", signature, got)
		}
	}
}
