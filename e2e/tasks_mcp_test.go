package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

const innPolicy = `
routes:
  - name: reserve
    match: {protocol: mcp, name: reserve}
    verify: {name: lookup, body: {room: $.body.room}, found: $.result.stay, settles_in: 0s}
    compensate: {protocol: mcp, name: vacate, body: {id: $.result.id}}
`

// newInn returns a server of the real SDK. It reserves the room "haunted" and
// then reports an internal error. Its tool get_journal tells what it has done.
func newInn() *mcp.Server {
	type values = map[string]any
	var mu sync.Mutex
	var journal []string
	stays := map[any]values{}
	server := mcp.NewServer(&mcp.Implementation{Name: "inn"}, nil)
	tool := func(name string, do func(values) (values, error)) {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(_ context.Context, _ *mcp.CallToolRequest, in values) (*mcp.CallToolResult, values, error) {
			mu.Lock()
			defer mu.Unlock()
			out, err := do(in)
			return nil, out, err
		})
	}
	tool("reserve", func(in values) (values, error) {
		journal = append(journal, fmt.Sprint("+", in["room"]))
		stays[in["room"]] = values{"id": fmt.Sprint("stay in ", in["room"])}
		if in["room"] == "haunted" {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "boo"}
		}
		return stays[in["room"]], nil
	})
	tool("lookup", func(in values) (values, error) { return values{"stay": stays[in["room"]]}, nil })
	tool("vacate", func(in values) (values, error) {
		journal = append(journal, fmt.Sprint("-", in["id"]))
		return values{}, nil
	})
	tool("get_journal", func(values) (values, error) { return values{"entries": strings.Join(journal, ", ")}, nil })
	return server
}

// TestBeingAnInn is a stdio server, when the test below runs it under semel mcp.
func TestBeingAnInn(t *testing.T) {
	if os.Getenv("BE_AN_INN") == "" {
		t.Skip("only runs as a server")
	}
	_ = newInn().Run(t.Context(), &mcp.StdioTransport{})
	os.Exit(0)
}

func TestToolsAreVerifiedAndCompensated(t *testing.T) {
	for name, connect := range map[string]func(*harness.Site) mcp.Transport{
		"over HTTP": func(site *harness.Site) mcp.Transport {
			inn := newInn()
			api := site.Upstream(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return inn }, nil).ServeHTTP)
			proxy, _ := url.Parse(site.Sidecar("--task", "trip").URL)
			return &mcp.StreamableClientTransport{Endpoint: api.URL + "/mcp", HTTPClient: &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy)}}}
		},
		"over stdio": func(site *harness.Site) mcp.Transport {
			command := site.Command("mcp", "--server", "inn", "--task", "trip", "--", os.Args[0], "-test.run=^TestBeingAnInn$")
			command.Env = append(command.Env, "BE_AN_INN=yes")
			return &mcp.CommandTransport{Command: command}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := harness.New(t)
			site.Policy(innPolicy)
			session, err := mcp.NewClient(&mcp.Implementation{Name: "guest"}, nil).Connect(t.Context(), connect(site), nil)
			if err != nil {
				t.Fatal(err)
			}
			defer session.Close()
			want := func(tool, room, words string) {
				t.Helper()
				result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: map[string]any{"room": room}})
				got := fmt.Sprint(err)
				if err == nil {
					got = fmt.Sprint(result.StructuredContent, result.Meta)
				}
				if !strings.Contains(got, words) {
					t.Fatalf("%s %s: got %s, want %s", tool, room, got, words)
				}
			}
			want("reserve", "attic", "stay in attic")
			want("reserve", "haunted", "boo")
			want("reserve", "haunted", "stay in haunted")
			wantExit(t, site, 0, "", "tasks", "abort", "trip")
			want("reserve", "cellar", "task_closed")
			result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "get_journal", Arguments: map[string]any{}})
			if err != nil || fmt.Sprint(result.StructuredContent) != "map[entries:+attic, +haunted, -stay in haunted, -stay in attic]" {
				t.Errorf("the inn's journal is %+v (%v)", result, err)
			}
		})
	}
}
