// Package mcp_test puts the built binary between MCP clients and servers: those
// of the official Go SDK, and scripted ones for what that SDK never sends.
package mcp_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/semel-proxy/semel/e2e/internal/harness"
	"github.com/semel-proxy/semel/e2e/internal/shop"
)

const (
	// asShop, followed by a counter's URL, makes this binary a stdio server.
	asShop   = "-as-shop"
	sessions = "2025-11-25"
	patience = time.Minute
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == asShop {
		fmt.Println("a banner that is no protocol message")
		if err := shop.New(os.Args[2]).Run(context.Background(), &mcp.StdioTransport{}); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
		return
	}
	harness.Main(m)
}

// stage is a shop behind a sidecar.
type stage struct {
	t       *testing.T
	site    *harness.Site
	sidecar *harness.Sidecar
	server  *harness.Upstream
	effects *harness.Upstream
}

// newStage starts a shop whose executions go to a handler, which may be nil.
func newStage(t *testing.T, site *harness.Site, sidecar *harness.Sidecar, execute http.HandlerFunc) *stage {
	s := &stage{t: t, site: site, sidecar: sidecar, effects: site.Upstream(execute)}
	s.server = site.Upstream(shop.Handler(s.effects.URL))
	return s
}

// dialect is a transport with a revision.
type dialect struct{ transport, revision string }

var (
	streamable = dialect{"http", sessions}
	modern     = dialect{"http", shop.Stateless}
	legacy     = dialect{"sse", "2024-11-05"}
	stdio      = dialect{"stdio", sessions}
	dialects   = []dialect{{"http", "2025-03-26"}, {"http", "2025-06-18"}, streamable, modern, legacy, stdio, {"stdio", shop.Stateless}}
)

func (d dialect) String() string { return d.transport + "_" + d.revision }

// eachDialect runs a test for each of the dialects, all behind one sidecar.
func eachDialect(t *testing.T, among []dialect, test func(*testing.T, dialect, func(http.HandlerFunc) *stage)) {
	t.Parallel()
	site := harness.New(t)
	sidecar := site.Sidecar()
	for _, d := range among {
		t.Run(d.String(), func(t *testing.T) {
			test(t, d, func(execute http.HandlerFunc) *stage { return newStage(t, site, sidecar, execute) })
		})
	}
}

func (s *stage) connect(d dialect, options *mcp.ClientOptions) *mcp.ClientSession {
	s.t.Helper()
	var transport mcp.Transport
	switch d.transport {
	case "http":
		transport = &mcp.StreamableClientTransport{Endpoint: s.server.URL + "/mcp", HTTPClient: s.sidecar.Client()}
	case "sse":
		transport = &mcp.SSEClientTransport{Endpoint: s.server.URL + "/sse", HTTPClient: s.sidecar.Client()}
	default:
		command := s.site.Command("mcp", "--", os.Args[0], asShop, s.effects.URL)
		transport = &mcp.CommandTransport{Command: command, TerminateDuration: patience}
	}
	return connect(s.t, transport, d.revision, options)
}

func connect(t *testing.T, transport mcp.Transport, revision string, options *mcp.ClientOptions) *mcp.ClientSession {
	t.Helper()
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, options)
	session, err := client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() })
	if got := session.InitializeResult().ProtocolVersion; got != revision {
		t.Fatalf("the session speaks %s, want %s", got, revision)
	}
	return session
}

// sent counts the requests to the shop that hold a text.
func (s *stage) sent(text string) (n int) {
	for _, request := range s.server.Requests() {
		if strings.Contains(request.Body, text) {
			n++
		}
	}
	return n
}

type arguments = map[string]any

// outcome is what a tool call came to.
type outcome struct {
	*mcp.CallToolResult
	err error
}

func call(ctx context.Context, session *mcp.ClientSession, tool string, with arguments) outcome {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: with})
	return outcome{result, err}
}

func begin(ctx context.Context, session *mcp.ClientSession, tool string, with arguments) <-chan outcome {
	done := make(chan outcome, 1)
	go func() { done <- call(ctx, session, tool, with) }()
	return done
}

// mark returns the outcome, or the code of a refusal.
func (o outcome) mark() string {
	mark, _ := o.Meta["dev.semel/outcome"].(string)
	if code, refused := o.Meta["dev.semel/code"].(string); refused && o.IsError {
		return code
	}
	return mark
}

// want fails the test unless the call has the mark, and the text in its first block.
func (o outcome) want(t *testing.T, mark, text string) outcome {
	t.Helper()
	if o.err != nil {
		t.Fatal(o.err)
	}
	got := o.Content[0].(*mcp.TextContent).Text
	if o.mark() != mark || !strings.Contains(got, text) {
		t.Fatalf("got %q marked %q, want %q marked %q", got, o.mark(), text, mark)
	}
	return o
}
