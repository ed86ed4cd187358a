package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestMetricsTellOfOutcomesDelaysAndTheStore(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Policy("on_store_error: pass")
	store, api := site.Store(), site.Upstream(nil)
	broken := site.Upstream(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	sidecar, unscraped := site.Sidecar(), site.Sidecar()
	sidecar.Post(api.URL+"/payments", `{}`).Want(t, 201, "executed")
	sidecar.Post(api.URL+"/payments", `{}`).Want(t, 201, "replayed")
	sidecar.Post(broken.URL+"/payments", `{}`).Want(t, 500, "executed")
	harness.Eventually(t, "the three calls to be counted", func() bool { return sidecar.Metric("semel_added_delay_seconds_count") == 3 })
	harness.Eventually(t, "the store's figures", func() bool { return sidecar.Metric("semel_store_used_bytes") > 0 })
	for series, want := range map[string]float64{
		"executions_total status=succeeded": 1, "executions_total status=unknown": 1, "upstream_duration_seconds_count": 2,
		"store_up": 1, "store_quota_bytes": 2 << 30, "store_full": 0, "build_info": 1,
	} {
		parts := strings.Fields(series)
		if got := sidecar.Metric("semel_"+parts[0], parts[1:]...); got != want {
			t.Errorf("semel_%s is %v, want %v", series, got, want)
		}
	}

	store.Kill()
	opened := sidecar.Go(api.URL+"/payments", `{"amount":2}`)
	if scrape := unscraped.Get(unscraped.Admin + "/metrics"); !strings.Contains(scrape.Body, "\nsemel_store_up 0\n") {
		t.Errorf("with the store away: %+v", scrape)
	}
	(<-opened).Want(t, 201, "")
	harness.Eventually(t, "the unguarded call to be counted", func() bool { return sidecar.Metric("semel_failed_open_total") == 1 })
}

// decisions returns a JSON log's lines about calls, less the sidecar's own
// request for a server's tools.
func decisions(log string) (told []string) {
	for line := range strings.Lines(log) {
		var entry struct{ Msg, Outcome, Code, Status, Operation string }
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Msg == "call" && !strings.HasPrefix(entry.Operation, "tools/list") {
			told = append(told, strings.Join(strings.Fields(entry.Outcome+" "+entry.Code+" "+entry.Status), " "))
		}
	}
	return told
}

// Every credential and every piece of a body here has "hush" in it.
func TestEachDecisionIsOneLogLineWithNoCredentialOrBody(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	collector := newCollector(t, site, "http/protobuf")
	site.Policy(`
routes:
  - {name: keyed, match: {path: /keyed/*}, upstream_key: {ttl: 1h}, timeout: 2s}
  - {name: named, match: {path: /named}, same_by: {order: $.body.order}}
`)
	api := site.Upstream(func(w http.ResponseWriter, r *http.Request) {
		switch strings.TrimPrefix(r.URL.Path, "/keyed") {
		case "/cut":
			panic(http.ErrAbortHandler)
		case "/garbled":
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(conn, `{"token":"hush"}`+"\r\n\r\n")
			conn.Close()
		case "/badheader":
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nSet-Cookie hush\r\n\r\n")
			conn.Close()
		default:
			w.Header().Set("Set-Cookie", "id=hush")
			w.Header().Set("Content-Type", "application/json")
			if r.URL.Path == "/broken" {
				w.WriteHeader(http.StatusInternalServerError)
			}
			fmt.Fprint(w, `{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"hush"}]}}`)
		}
	})
	sidecar := site.Sidecar("--log-level", "debug")

	const body, toolCall = `{"card":"hush"}`, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"pay","arguments":{"card":"hush"}}}`
	calls := []struct{ method, path, body, want string }{
		{"GET", "/prices", "", "passed"},
		{"GET", "/garbled", "", "refused upstream_unreachable"},
		{"POST", "/payments", body, "executed succeeded"},
		{"POST", "/payments", body, "replayed"},
		{"POST", "/hooks/hush8XK2Q9ZP41B7TTV03MJ6W", `{"hush`, "executed succeeded"},
		{"POST", "/mcp", toolCall, "executed succeeded"},
		{"POST", "/named", body, "refused field_missing"},
		{"POST", "/broken", body, "executed unknown"},
		{"POST", "/broken", body, "refused outcome_unknown"},
		{"POST", "/cut", body, "refused outcome_unknown unknown"},
		{"POST", "/keyed/cut", body, "refused outcome_unknown unknown"},
		{"POST", "/garbled", body, "refused outcome_unknown unknown"},
		{"POST", "/badheader", body, "refused outcome_unknown unknown"},
	}
	for i, call := range calls {
		sidecar.Do(call.method, "http://user:hush@"+api.Host+call.path+"?api_key=hush&q=hush", call.body,
			"Authorization: Bearer hush", "Cookie: id=hush", "X-Api-Key: hush", "Idempotency-Key: hush", "Semel-Task: t\"\t1")
		harness.Eventually(t, "the call's line", func() bool { return len(decisions(sidecar.Log())) > i })
	}

	log := sidecar.Stop().Stderr
	if strings.Contains(log, "hush") {
		t.Error("the log has a credential or a body")
	}
	told := decisions(log)
	if len(told) != len(calls) {
		t.Fatalf("%d lines for %d calls: %q", len(told), len(calls), told)
	}
	for i, call := range calls {
		if told[i] != call.want {
			t.Errorf("%s %s is logged as %q, want %q", call.method, call.path, told[i], call.want)
		}
	}
	if spans := collector.waitFor(t, len(calls)-1); strings.Contains(fmt.Sprint(spans), "hush") {
		t.Errorf("the spans are %v", spans)
	}
	var records []struct{ Reason string }
	if site.JSON(&records, "calls", "list"); strings.Contains(fmt.Sprint(records), "hush") {
		t.Errorf("the records say, unencrypted: %s", records)
	}
}
