package mcp_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

const acceptBoth = "Accept: application/json, text/event-stream"

// exchange is one request to a scripted server.
type exchange struct {
	w      http.ResponseWriter
	r      *http.Request
	ID     json.RawMessage
	Method string
	Params struct{ Name, TaskID string }
	n      int // which tool call this is, from 1
}

// script is a server that says exactly what a test wants it to.
type script struct {
	*harness.Upstream
	calls atomic.Int64
	tools atomic.Pointer[string] // the list of tools; with none, listing fails
}

func newScript(site *harness.Site, serve func(*exchange)) *script {
	s := new(script)
	s.tools.Store(new("[]"))
	s.Upstream = site.Upstream(func(w http.ResponseWriter, r *http.Request) {
		e := &exchange{w: w, r: r}
		body, _ := io.ReadAll(r.Body)
		_ = json.Unmarshal(body, e)
		switch tools := s.tools.Load(); {
		case e.Method == "tools/list" && tools == nil:
			w.WriteHeader(http.StatusServiceUnavailable)
		case e.Method == "tools/list":
			e.result(`{"tools":` + *tools + `}`)
		case e.Method == "tools/call":
			e.n = int(s.calls.Add(1))
			serve(e)
		default:
			serve(e)
		}
	})
	return s
}

func (s *script) wantCalls(t *testing.T, n int64) {
	t.Helper()
	if got := s.calls.Load(); got != n {
		t.Errorf("the server got %d tool calls, want %d", got, n)
	}
}

func (e *exchange) result(result string) {
	e.w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(e.w, response(string(e.ID), result))
}

// done is the usual script.
func (e *exchange) done() {
	if e.ID == nil {
		e.w.WriteHeader(http.StatusAccepted)
		return
	}
	e.result(text(fmt.Sprint("done ", e.n)))
}

func (e *exchange) event(id, data string) {
	e.w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(e.w, "id: %s\ndata: %s\n\n", id, data)
	_ = http.NewResponseController(e.w).Flush()
}

func request(id, method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`, id, method, params)
}

func toolCall(id, tool, arguments string) string {
	return request(id, "tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, arguments))
}

func cancellation(id string) string {
	return `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":` + id + `}}`
}

func response(id, result string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, id, result)
}

func text(text string) string { return fmt.Sprintf(`{"content":[{"type":"text","text":%q}]}`, text) }

// session returns the headers of a request within a session.
func session(id string) []string {
	return []string{acceptBoth, "Mcp-Session-Id: " + id, "Mcp-Protocol-Version: " + sessions}
}

// holds fails the test unless the text has each part, and none that starts with "!".
func holds(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if part, absent := strings.CutPrefix(part, "!"); strings.Contains(text, part) == absent {
			t.Fatalf("holding %s is %v for:\n%.2000s", part, absent, text)
		}
	}
}
