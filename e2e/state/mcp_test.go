package state_test

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/semel-proxy/semel/e2e/internal/harness"
	"github.com/semel-proxy/semel/e2e/internal/shop"
)

type note struct {
	ID   string         `json:"id"`
	Note map[string]any `json:"note,omitempty"`
}

// notebook is an MCP server that keeps its notes in the API at a URL.
func notebook(url string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "notebook", Version: "1"}, nil)
	for name, method := range map[string]string{"get_note": http.MethodGet, "put_note": http.MethodPut} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(ctx context.Context, _ *mcp.CallToolRequest, in note) (*mcp.CallToolResult, map[string]any, error) {
			request, err := http.NewRequestWithContext(ctx, method, url+"/"+in.ID, strings.NewReader(encode(in.Note)))
			if err != nil {
				return nil, nil, err
			}
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return nil, nil, err
			}
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			if err != nil || response.StatusCode != ok {
				return nil, nil, errors.Join(errors.New("no such note"), err)
			}
			return nil, decode[map[string]any](string(body)), nil
		})
	}
	return server
}

func TestMCPTools(t *testing.T) {
	t.Parallel()
	site := newSite(t, `
  - name: note
    read: {protocol: mcp, name: get_note}
    write: {protocol: mcp, name: put_note, document: $.body.note}
    id: $.body.id
    on_conflict: merge
    counters: [$.points]
`)
	sidecars := map[string]*harness.Sidecar{"ann": site.Sidecar("--agent", "ann"), "bob": site.Sidecar("--agent", "bob")}

	for _, dialect := range []string{"http 2025-11-25", "http " + shop.Stateless, "sse 2024-11-05", "stdio 2025-11-25"} {
		t.Run(dialect, func(t *testing.T) {
			kind, revision, _ := strings.Cut(dialect, " ")
			api := newAPI(site, `{"points":5}`)
			server := notebook(api.URL)
			get := func(*http.Request) *mcp.Server { return server }
			var handler http.Handler = mcp.NewStreamableHTTPHandler(get, &mcp.StreamableHTTPOptions{Stateless: revision == shop.Stateless})
			if kind == "sse" {
				handler = mcp.NewSSEHandler(get, nil)
			}
			endpoint := site.Upstream(handler.ServeHTTP).URL + "/mcp"
			connect := func(agent string) tools {
				var transport mcp.Transport = &mcp.StreamableClientTransport{Endpoint: endpoint, HTTPClient: sidecars[agent].Client()}
				switch kind {
				case "sse":
					transport = &mcp.SSEClientTransport{Endpoint: endpoint, HTTPClient: sidecars[agent].Client()}
				case "stdio":
					transport = &mcp.CommandTransport{Command: site.Command("mcp", "--agent", agent, "--", os.Args[0], asNotebook, api.URL)}
				}
				client := mcp.NewClient(&mcp.Implementation{Name: agent, Version: "1"}, nil)
				session, err := client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(func() { _ = session.Close() })
				return tools{t: t, session: session}
			}
			ann, bob := connect("ann"), connect("bob")

			ann.call("put_note", `{"id":"1","note":{}}`, "stale_write")
			ann.call("get_note", `{"id":"1"}`, "")
			bob.call("get_note", `{"id":"1"}`, "")
			ann.call("put_note", `{"id":"1","note":{"points":6}}`, "executed")
			ann.call("put_note", `{"id":"1","note":{"points":6,"title":"Ann's"}}`, "executed")
			bob.call("put_note", `{"id":"1","note":{"points":6}}`, "merged")
			bob.call("put_note", `{"id":"1","note":{"points":6}}`, "replayed")
			api.want(t, `{"points":7,"title":"Ann's"}`, 3)

			bob.call("get_note", `{"id":"1"}`, "")
			api.set(`{"points":7,"title":"Eve's"}`)
			if text := bob.call("put_note", `{"id":"1","note":{"points":7,"title":"Bob's"}}`, "stale_write"); !strings.Contains(text, `"title":"Eve's"`) {
				t.Errorf("the model is not shown the note: %s", text)
			}
			bob.call("put_note", `{"id":"2","note":{"title":"new"}}`, "executed")
			api.want(t, `{"points":7,"title":"Eve's"}`, 4)

			subAgents(t, api, ann)
		})
	}
}

// subAgents has two agents share one connection.
func subAgents(t *testing.T, api *api, connection tools) {
	summariser, reviewer := connection, connection
	overlap := func(want, document string) {
		t.Helper()
		api.set(unreviewed)
		summariser.call("get_note", `{"id":"1"}`, "")
		reviewer.call("get_note", `{"id":"1"}`, "")
		reviewer.call("put_note", `{"id":"1","note":`+reviewed+`}`, "executed")
		summariser.call("put_note", `{"id":"1","note":`+summarised+`}`, want)
		if got := api.document(); got != document {
			t.Errorf("with %v the note is %s", summariser.meta, got)
		}
	}
	overlap("stale_write", reviewed)
	summariser.meta, reviewer.meta = mcp.Meta{"traceparent": traceparent(1)}, mcp.Meta{"traceparent": traceparent(2)}
	overlap("merged", both)
	summariser.meta, reviewer.meta = mcp.Meta{"baggage": "session.id=1"}, mcp.Meta{"baggage": "session.id=2"}
	overlap("merged", both)
}

type tools struct {
	t       *testing.T
	session *mcp.ClientSession
	meta    mcp.Meta
}

// call wants a mark, or the code of a refusal, and returns the result's text.
func (c tools) call(name, arguments, want string) string {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), harness.Patience)
	defer cancel()
	result, err := c.session.CallTool(ctx, &mcp.CallToolParams{Meta: maps.Clone(c.meta), Name: name, Arguments: decode[fields](arguments)})
	if err != nil {
		c.t.Fatal(err)
	}
	got, _ := result.Meta["dev.semel/outcome"].(string)
	if result.IsError {
		got, _ = result.Meta["dev.semel/code"].(string)
	}
	text := result.Content[0].(*mcp.TextContent).Text
	if got != want {
		c.t.Fatalf("%s %s is marked %q, want %q: %s", name, arguments, got, want, text)
	}
	return text
}
