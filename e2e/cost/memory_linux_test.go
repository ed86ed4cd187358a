package cost

import (
	"flag"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

const (
	row      = `{"id":1234,"name":"Ada Lovelace","email":"ada@example.com","note":"paid in full, by card"},`
	toolCall = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"%s","arguments":{"rows":[%%s]}}}`
	result   = `{"jsonrpc":"2.0","id":1,"result":{"content":[],"structuredContent":{"rows":[%s]}}}`
)

var (
	gzipHeaders = []string{"Content-Encoding: gzip"}
	mcpHeaders  = []string{"Accept: application/json, text/event-stream", "Mcp-Protocol-Version: 2025-06-18"}
	small       = []byte(`{"amount":7}`)
)

func dense() []byte {
	return filled(`{"ok":true,"id":"a1","items":[%s]}`, `{"a":1},`, 7*mebibyte+600<<10)
}
func ordinary() []byte { return filled(`{"id":"a1","rows":[%s]}`, row, 7*mebibyte) }

var (
	full          = flag.Bool("full", false, "repeat every flood with ten times its calls, which takes minutes")
	alwaysTenfold = []string{"small objects in gzip", "ordinary bodies", "ordinary replies"}
)

func tool(name, item string, size int) []byte { return filled(fmt.Sprintf(toolCall, name), item, size) }

func TestNoFloodTakesASidecarPastTheChartsLimit(t *testing.T) {
	for _, c := range []struct {
		name, policy string
		calls        int
		load         load
		// Every call gets one of the answers, and one that comes alone afterwards the first.
		answers []string
	}{
		{"small objects in gzip", "", 7, load{path: "/payments", body: gzipped(dense()), headers: gzipHeaders}, []string{"executed", "refused"}},
		{
			"small objects in JSON-RPC", "", 7,
			load{path: "/rpc", body: gzipped(filled(`{"jsonrpc":"2.0","method":"pay","params":[%s]}`, `{"a":1},`, 7*mebibyte)), headers: gzipHeaders},
			[]string{"executed", "refused", "passed"},
		},
		{"ordinary bodies", "", 30, load{path: "/payments", body: ordinary()}, []string{"executed", "refused"}},
		{"bodies of no known effect", "", 30, load{path: "/reports/search", body: ordinary()}, []string{"passed"}},
		{"bodies that may be no effect", "", 30, load{path: "/widgets", body: ordinary()}, []string{"executed", "passed"}},
		{"observed calls", "mode: observe", 30, load{path: "/payments", body: small, reply: ordinary()}, []string{"passed"}},
		{
			"bodies that a rule changes", "routes: [{match: {path: /payments}, ignore: ['$.body.rows[*].note']}]", 30,
			load{path: "/payments", body: filled(`{"rows":[%s]}`, row, 2*mebibyte)},
			[]string{"executed", "refused"},
		},
		{
			"small objects that a rule changes", "routes: [{match: {path: /payments}, ignore: [$.body.id]}]", 7,
			load{path: "/payments", body: gzipped(dense()), headers: gzipHeaders},
			[]string{"refused"},
		},
		{
			"tiny parts", "", 7,
			load{
				path: "/payments", body: gzipped(filled("%s--b--\r\n", "--b\r\n\r\n\r\n", 7*mebibyte)),
				headers: []string{"Content-Encoding: gzip", "Content-Type: multipart/mixed; boundary=b"},
			},
			[]string{"refused"},
		},
		{"ordinary replies", "", 80, load{path: "/payments", body: small, reply: ordinary()}, []string{"executed"}},
		{"replies over HTTP2", "", 80, load{path: "/payments", body: small, reply: ordinary(), http2: true}, []string{"executed", "refused"}},
		{"replies of small objects in gzip", "", 7, load{path: "/payments", body: small, reply: gzipped(dense()), replyHeaders: gzipHeaders}, []string{"executed"}},
		{
			"replies that must be held whole", "routes: [{match: {path: /envelope}, result: envelope}]", 7,
			load{path: "/envelope", body: small, reply: filled(`{"text":"%s"}`, "a", 7*mebibyte)},
			[]string{"executed"},
		},
		{"small calls", "", 600, load{path: "/payments", body: small}, []string{"executed", "refused"}},
		{
			"streamed replies", "", 30,
			load{path: "/payments", body: small, reply: ordinary(), replyHeaders: []string{"Content-Type: text/plain"}},
			[]string{"executed"},
		},
		{
			"tool calls of 60 MiB in gzip", "", 7,
			load{path: "/mcp", body: gzipped(tool("send_report", `{"a":1},`, 60*mebibyte)), headers: slices.Concat(mcpHeaders, gzipHeaders)},
			[]string{"executed", "refused"},
		},
		{"tool calls that pay", "", 30, load{path: "/mcp", body: tool("send_payment", row, 7*mebibyte), headers: mcpHeaders}, []string{"executed", "refused"}},
		{"tool calls that read", "", 30, load{path: "/mcp", body: tool("search_rows", row, 7*mebibyte), headers: mcpHeaders}, []string{"passed"}},
		{
			"tool results in events", "", 7,
			load{
				path: "/mcp", body: tool("send_payment", row, 100), headers: mcpHeaders,
				reply: filled("data: "+result+"\n\n", row, 3*mebibyte), replyHeaders: []string{"Content-Type: text/event-stream"},
			},
			[]string{"executed"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			sizes := []int{c.calls}
			if *full || slices.Contains(alwaysTenfold, c.name) {
				sizes = append(sizes, 10*c.calls)
			}
			for _, calls := range sizes {
				t.Run(fmt.Sprint(calls), func(t *testing.T) {
					f := newFlood(t, c.policy, c.load)
					wantAnswers(t, f.send(c.load, calls, calls), c.answers...)
					harness.Eventually(t, "the memory to be given back", func() bool { return f.another(c.load) == c.answers[0] })
				})
			}
		})
	}
}

func wantAnswers(t *testing.T, answers map[string]int, allowed ...string) {
	t.Helper()
	for answer := range answers {
		if !slices.Contains(allowed, answer) {
			t.Fatalf("the calls were answered %v, want %v", answers, allowed)
		}
	}
}

func TestReplaysCountToo(t *testing.T) {
	large := load{path: "/payments", body: small, reply: ordinary()}
	f := newFlood(t, "", large)
	wantAnswers(t, f.send(large, 4, 4), "executed")
	for _, calls := range []int{80, 800} {
		wantAnswers(t, f.send(large, calls, 4), "replayed", "refused")
	}
	harness.Eventually(t, "a replay", func() bool { return f.call(large, 0) == "replayed" })
}

func TestDownloadsThatNobodyReadsStayWithinTheLimit(t *testing.T) {
	site, chunk := harness.New(t), make([]byte, 64<<10)
	var written atomic.Int64
	api := site.TLSUpstream(func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; written.Add(1) {
			_, err = w.Write(chunk)
		}
	})
	f := &flood{t: t, sidecar: site.Sidecar()}
	for range 150 {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, api.URL, nil)
		response, err := f.sidecar.Client().Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
	}
	harness.Eventually(t, "the buffers to fill", func() bool {
		before := written.Load()
		time.Sleep(200 * time.Millisecond)
		return written.Load() == before
	})
	if peak := f.peak(); peak > chartLimit {
		t.Errorf("the sidecar took %d MiB", peak)
	}
}

func TestWhatWaitsForAnAbsentStoreCountsToo(t *testing.T) {
	large := load{path: "/payments", body: small, reply: filled(`{"text":"%s"}`, "a", 7*mebibyte)}
	observing := newFlood(t, "mode: observe", large)
	observing.store.Kill()
	for range 10 {
		wantAnswers(t, observing.send(large, 10, 10), "passed")
	}

	enforcing := newFlood(t, "", large)
	enforcing.held = enforcing.store.Kill
	wantAnswers(t, enforcing.send(large, 80, 80), "executed")
}

func TestADenseBodyIsStillKnownInAnotherSpelling(t *testing.T) {
	first := load{path: "/payments", body: filled(`{"to":"ann","items":[%s]}`, `{"a":1,"b":2},`, 14*500_000)}
	f := newFlood(t, "", first)
	wantAnswers(t, f.send(first, 1, 1), "executed")
	again := load{path: "/payments", body: gzipped(filled(`{"items":[%s],"to":"ann"}`, `{"b":2,"a":1.0},`, 16*500_000)), headers: gzipHeaders}
	wantAnswers(t, f.send(again, 1, 1), "replayed")
}
