// Package shop is an MCP server for tests, built on the official Go SDK.
//
// Each execution of a tool is one GET to a counter that the test runs, such as a
// harness upstream. So effects are counted, and can be held up, in the same way
// whether the shop runs in the test's process or in a child.
package shop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Stateless is the first revision with no sessions.
const Stateless = "2026-07-28"

// Receipt is the structured result of a payment. Its schema is closed.
type Receipt struct {
	ID int `json:"id"`
}

type payment struct {
	Amount   int    `json:"amount"`
	Currency string `json:"currency"`
	Region   string `json:"region"`
}

const paymentSchema = `{"type": "object", "required": ["amount"], "additionalProperties": false, "properties": {
	"amount": {"type": "integer"},
	"currency": {"type": "string", "default": "usd"},
	"region": {"type": "string", "x-mcp-header": "Region"}}}`

type shop struct{ counter string }

// New returns a server whose tools report to the counter at a URL.
func New(counter string) *mcp.Server {
	s, server := shop{counter}, mcp.NewServer(&mcp.Implementation{Name: "shop", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "create_payment", InputSchema: json.RawMessage(paymentSchema)}, s.pay)
	mcp.AddTool(server, &mcp.Tool{Name: "book_seat"}, s.book)
	mcp.AddTool(server, &mcp.Tool{Name: "create_report"}, s.report)
	mcp.AddTool(server, &mcp.Tool{Name: "send_preview", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}, s.plain)
	for _, name := range []string{"list_orders", "create_order", "refund_order", "stop_machine", "start_machine", "edit_file", "run_tests"} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, s.plain)
	}
	return server
}

// Handler serves HTTP+SSE at paths that end in /sse, and every later revision at any other path.
func Handler(counter string) http.HandlerFunc {
	server := New(counter)
	get := func(*http.Request) *mcp.Server { return server }
	legacy := mcp.NewSSEHandler(get, nil)
	sessions := mcp.NewStreamableHTTPHandler(get, &mcp.StreamableHTTPOptions{EventStore: mcp.NewMemoryEventStore(nil)})
	stateless := mcp.NewStreamableHTTPHandler(get, &mcp.StreamableHTTPOptions{Stateless: true})
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case path.Base(r.URL.Path) == "sse":
			legacy.ServeHTTP(w, r)
		case r.Header.Get("Mcp-Protocol-Version") >= Stateless:
			stateless.ServeHTTP(w, r)
		default:
			sessions.ServeHTTP(w, r)
		}
	}
}

// execute gives up when the call is cancelled, as a real tool would.
func (s shop) execute(ctx context.Context, call *mcp.CallToolRequest) (Receipt, error) {
	meta, _ := json.Marshal(call.Params.Meta)
	query := url.Values{"arguments": {string(call.Params.Arguments)}, "meta": {string(meta)}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.counter+"/"+call.Params.Name+"?"+query.Encode(), nil)
	if err != nil {
		return Receipt{}, err
	}
	request.Close = true // or net/http might send it twice
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return Receipt{}, err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return Receipt{}, errors.New(response.Status)
	}
	var receipt Receipt
	err = json.NewDecoder(response.Body).Decode(&receipt)
	return receipt, err
}

func (s shop) pay(ctx context.Context, call *mcp.CallToolRequest, _ payment) (*mcp.CallToolResult, Receipt, error) {
	if token := call.Params.GetProgressToken(); token != nil {
		if err := call.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: 1}); err != nil {
			return nil, Receipt{}, err
		}
	}
	receipt, err := s.execute(ctx, call)
	return nil, receipt, err
}

// plain has no output schema, and answers with JSON in a text block.
func (s shop) plain(ctx context.Context, call *mcp.CallToolRequest, _ map[string]any) (*mcp.CallToolResult, any, error) {
	receipt, err := s.execute(ctx, call)
	return text(`{"id":%d}`, receipt.ID), nil, err
}

// book asks which seat. The SDK makes that a second round or, in a session, a
// request to the client.
func (s shop) book(ctx context.Context, call *mcp.CallToolRequest, _ map[string]any) (*mcp.CallToolResult, any, error) {
	answer, _ := call.Params.InputResponses["seat"].(*mcp.ElicitResult)
	if answer == nil {
		schema := json.RawMessage(`{"type": "object", "properties": {"seat": {"type": "string"}}}`)
		question := &mcp.ElicitParams{Message: "Which seat?", RequestedSchema: schema}
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"seat": question}, RequestState: time.Now().String()}, nil, nil
	}
	if answer.Action != "accept" {
		return text("not booked"), nil, nil
	}
	_, err := s.execute(ctx, call)
	return text("booked %v", answer.Content["seat"]), nil, err
}

// report hangs up on its caller, who has to resume the stream for the result.
func (s shop) report(ctx context.Context, call *mcp.CallToolRequest, arguments map[string]any) (*mcp.CallToolResult, any, error) {
	call.Extra.CloseSSEStream(mcp.CloseSSEStreamArgs{RetryAfter: time.Millisecond})
	return s.plain(ctx, call, arguments)
}

func text(format string, args ...any) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprintf(format, args...)}}}
}
