package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// shakyShop takes orders, and lists an account's by reference. It answers the
// first order with a 500.
type shakyShop struct {
	*harness.Upstream
	keepsFirst bool
	down       atomic.Bool // its listing

	mu     sync.Mutex
	posts  int
	orders map[string]string // by account and reference
}

func newShakyShop(site *harness.Site, keepsFirst bool) *shakyShop {
	s := &shakyShop{keepsFirst: keepsFirst, orders: map[string]string{}}
	s.Upstream = site.Upstream(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		account := r.Header.Get("Authorization") + r.Header.Get("X-Tenant")
		switch {
		case r.Method == http.MethodGet && s.down.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.Method == http.MethodGet:
			fmt.Fprintf(w, "[%s]", s.orders[account+r.URL.Query().Get("ref")])
		case r.Method == http.MethodPost:
			var order struct{ Ref string }
			_ = json.NewDecoder(r.Body).Decode(&order)
			s.posts++
			receipt := fmt.Sprintf(`{"id":%d}`, s.posts)
			if s.posts > 1 || s.keepsFirst {
				s.orders[account+order.Ref] = receipt
			}
			if s.posts == 1 {
				w.WriteHeader(http.StatusInternalServerError)
			}
			fmt.Fprint(w, receipt)
		}
	})
	return s
}

func (s *shakyShop) wantPosts(t *testing.T, want int) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.posts != want {
		t.Errorf("the shop got %d orders, want %d", s.posts, want)
	}
}

func (s *shakyShop) order(sidecar *harness.Sidecar, ref string, headers ...string) harness.Reply {
	if len(headers) == 0 {
		headers = []string{"Authorization: Bearer one", "X-Tenant: t1"}
	}
	return sidecar.Post(s.URL+"/orders", fmt.Sprintf(`{"item":"tea","ref":%q}`, ref), headers...)
}

// shopSite has a route on which each try of an order may have its own reference.
func shopSite(t *testing.T, keepsFirst bool, keys string) (*harness.Site, *shakyShop, *harness.Sidecar) {
	t.Parallel()
	site := harness.New(t)
	site.Policy("routes:\n  - {name: order, match: {method: POST, path: /orders}, ignore: [$.body.ref], " + keys + "}")
	return site, newShakyShop(site, keepsFirst), site.Sidecar()
}

func shopVerify(settlesIn string) string {
	return `verify: {path: /orders, query: {ref: $.body.ref}, found: "$.result[0]", settles_in: ` + settlesIn + "}"
}

func TestAReadBackFindsTheFirstSendsEffect(t *testing.T) {
	site, shop, sidecar := shopSite(t, true, shopVerify("0s"))
	first := shop.order(sidecar, "first&ref=try").Want(t, 500, "executed")
	shop.down.Store(true)
	shop.order(sidecar, "second").Want(t, 409, "outcome_unknown")
	shop.down.Store(false)
	if reply := shop.order(sidecar, "third").Want(t, 200, "replayed"); reply.Body != `{"id":1}` {
		t.Errorf("got %s", reply.Body)
	}
	shop.wantPosts(t, 1)
	wantExit(t, site, 0, "resolved as succeeded by verify", "calls", "show", first.Call())
}

func TestFindingNothingCountsOnlyOnceItHasSettled(t *testing.T) {
	site, shop, sidecar := shopSite(t, false, shopVerify("1h"))
	shop.order(sidecar, "a").Want(t, 500, "executed")
	if early := shop.order(sidecar, "a").Want(t, 409, "outcome_unknown"); early.Header.Get("X-Should-Retry") != "" {
		t.Error("an SDK is told not to ask again, though that can help")
	}
	shop.wantPosts(t, 1)

	site.Policy("routes:\n  - {name: order, match: {method: POST, path: /orders}, ignore: [$.body.ref], " + shopVerify("1ms") + "}")
	sidecar.WaitLog("policy reloaded")
	shop.order(sidecar, "a").Want(t, 200, "executed")
	shop.order(sidecar, "a").Want(t, 200, "replayed")
	shop.wantPosts(t, 2)
}

func TestAFilterWithNothingToCompareProvesNothing(t *testing.T) {
	_, shop, sidecar := shopSite(t, true, `verify: {path: /orders, found: "$.result[?@.token == $.body.token]", settles_in: 0s}`)
	const order = `{"token":"tok_1"}` // which may be a secret, and so is not stored
	sidecar.Post(shop.URL+"/orders", order).Want(t, 500, "executed")
	sidecar.Post(shop.URL+"/orders", order).Want(t, 409, "outcome_unknown")
	shop.wantPosts(t, 1)
}

func TestAnotherAccountsEmptyListingProvesNothing(t *testing.T) {
	_, shop, sidecar := shopSite(t, true, "share: buyers, "+shopVerify("0s"))
	shop.order(sidecar, "a", "Authorization: Bearer one").Want(t, 500, "executed")
	shop.order(sidecar, "a", "Authorization: Bearer two").Want(t, 409, "outcome_unknown")
	shop.order(sidecar, "a", "Authorization: Bearer one").Want(t, 200, "replayed")
	shop.wantPosts(t, 1)
}

func TestAnAbortVerifiesWithItsCompensationsCredentials(t *testing.T) {
	site, shop, sidecar := shopSite(t, true, shopVerify("0s")+`, compensate: {method: DELETE, path: "/orders/{id}", params: {id: $.result.id},
      headers: {Authorization: {env: SHOP_TOKEN, prefix: "Bearer "}}}`)
	shop.order(sidecar, "a", "Authorization: Bearer one", "Semel-Task: t").Want(t, 500, "executed")
	site.Setenv("SHOP_TOKEN", "one")
	wantExit(t, site, 0, "", "tasks", "abort", "t")
	if last := shop.Requests()[shop.Count()-1]; last.Method != http.MethodDelete || last.Target != "/orders/1" {
		t.Errorf("the last request was %+v", last)
	}
}

func TestAnOperatorResolvesAndReleases(t *testing.T) {
	site, shop, sidecar := shopSite(t, true, "window: 1h")
	id := shop.order(sidecar, "b").Want(t, 500, "executed").Call()
	if refusal := shop.order(sidecar, "a").Want(t, 409, "outcome_unknown"); refusal.Header.Get("X-Should-Retry") != "false" {
		t.Error("an SDK is left to retry in vain")
	}
	wantExit(t, site, 0, id, "calls", "list", "--status", "UNKNOWN", "--route", "order", "--since", "1h")
	wantExit(t, site, 0, "No calls.", "calls", "list", "--agent", "nobody")
	wantExit(t, site, 1, "must be resolved", "calls", "release", id)
	wantExit(t, site, 2, "--as succeeded", "calls", "resolve", id)
	wantExit(t, site, 1, "starts like JSON", "calls", "resolve", id, "--as", "succeeded", "--result", site.Write("cut.json", `{"id":`))
	wantExit(t, site, 1, "no call has the ID", "calls", "resolve", "f"+id, "--as", "failed")

	result := site.Write("order.json", "\uFEFF{\"id\":7}\r\n")
	wantExit(t, site, 0, id, "calls", "resolve", strings.ToUpper(id[:13]), "--as", "succeeded", "--result", result, "--by", "on call", "--note", "seen\x1b[2J")
	if reply := shop.order(sidecar, "a").Want(t, 200, "replayed"); reply.Body != `{"id":7}` {
		t.Errorf("got %s", reply.Body)
	}
	wantExit(t, site, 1, "only an unknown call", "calls", "resolve", id, "--as", "failed")
	if shown := wantExit(t, site, 0, `resolved as succeeded by on call: seen\x1b[2J`, "calls", "show", id); strings.ContainsAny(shown, "\x1b") || strings.Contains(shown, "Bearer") {
		t.Errorf("shown as %q", shown)
	}
	var record map[string]json.RawMessage
	site.JSON(&record, "calls", "show", id)
	for _, field := range []string{"sub_task_id", "global_task_id", "agent_id", "task_status", "self_execute_result", "compensate_status"} {
		if record[field] == nil {
			t.Errorf("the record has no %s", field)
		}
	}

	wantExit(t, site, 0, "released", "calls", "release", id)
	shop.order(sidecar, "a").Want(t, 200, "executed")
	shop.wantPosts(t, 2)
	wantExit(t, site, 1, "more than one call", "calls", "show", id[:1])
	if newest := site.Calls("--limit", "1"); len(newest) != 1 || newest[0].ID == id || string(newest[0].Result.Data) == "" {
		t.Errorf("the newest call is %+v", newest)
	}
}
