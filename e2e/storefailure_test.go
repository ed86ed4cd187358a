package e2e

import (
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// wantLasting fails the test unless a refusal names its cause and asks for no retry.
func wantLasting(t *testing.T, reply harness.Reply, cause string) {
	t.Helper()
	if !strings.Contains(reply.Body, cause) || strings.Contains(reply.Body, "safe to try again") || reply.Header.Get("Retry-After") != "" {
		t.Errorf("got %.500s with Retry-After %q; want a lasting refusal that says %q", reply.Body, reply.Header.Get("Retry-After"), cause)
	}
}

func TestAStoreThatLostItsDataIsRefused(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	api, sidecar := site.Upstream(nil), site.Sidecar()
	sidecar.Post(api.URL+"/payments", aPayment).Want(t, 201, "executed")

	first := site.SharedStore()
	if err := os.RemoveAll(filepath.Join(site.State, "store", "data")); err != nil {
		t.Fatal(err)
	}
	harness.Eventually(t, "the store to start anew", func() bool { return site.SharedStore() != first && site.SharedStore() != 0 })
	site.Calls() // another command makes the empty store its own
	wantLasting(t, sidecar.Post(api.URL+"/payments", aPayment).Want(t, 503, "store_unavailable"), "has lost its data")
	api.WantCount(1)
}

func TestAWrongSecretIsNoReasonToRetry(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	api, store := site.Upstream(nil), site.Store()
	site.Calls()
	store.Kill()
	sidecar := site.Sidecar("--secret-file", site.Write("other.secret", strings.Repeat("x", 32)))
	store.Restart()
	harness.Eventually(t, "the sidecar to find the store", func() bool {
		sidecar.Post(api.URL+"/payments", aPayment).Want(t, 503, "store_unavailable")
		return strings.Contains(sidecar.Log(), "secret differs")
	})
	wantLasting(t, sidecar.Post(api.URL+"/payments", aPayment), "secret differs")
	api.WantCount(0)
	sidecar.Post(api.URL+"/widgets", aPayment).Want(t, 201, "") // which is no known effect
}

func TestARecordThatEtcdCannotTakeIsTooLarge(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	api, sidecar := site.Upstream(nil), site.Sidecar()
	for _, size := range []int{1600 << 10, 3 << 20} { // past the server's limit, and the client's
		call := `{"jsonrpc":"2.0","id":1,"method":"pay_` + strings.Repeat("a", size) + `"}`
		wantLasting(t, sidecar.Post(api.URL+"/rpc", call).Want(t, 413, "too_large"), "larger than the ledger")
	}
	sidecar.Post(api.URL+"/payments", aPayment).Want(t, 201, "executed")
	api.WantCount(1)
}

func TestACallerThatStopsReadingHoldsNoDuplicatePastTheTimeout(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Policy("routes: [{match: {path: /exports}, timeout: 1s, wait: 30s}]")
	api := site.Upstream(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, noise(1<<30)) })
	sidecar := site.Sidecar()

	conn, err := net.Dial("tcp", strings.TrimPrefix(sidecar.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	request, _ := http.NewRequest(http.MethodPost, api.URL+"/exports", strings.NewReader(aPayment))
	request.Header.Set("Content-Type", "application/json")
	if err := request.WriteProxy(conn); err != nil {
		t.Fatal(err)
	}
	api.WaitFor(1)
	sidecar.Post(api.URL+"/exports", aPayment).Want(t, 409, "outcome_unknown")
	api.WantCount(1)
}
