package state_test

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// ledger declares calls as writes that are effects too, and one that is only a document.
const ledger = `
  - name: account
    read: {path: "/accounts/{id}"}
    write:
      - {method: POST, path: ["/accounts/{id}/deposits", "/accounts/{id}/frob", "/accounts/{id}/owner"]}
      - {method: PATCH, path: "/accounts/{id}"}
      - {method: POST, path: "/accounts/{id}/versions", document: $.body.account}
    id: $.path.id
    blind_writes: allow
    settles_in: 100ms
routes:
  - {match: {path: "/accounts/{id}/owner"}, effect: exclusive, same_by: {account: $.path.id}}
`

// bank counts the writes that it gets. Each changes the account, and makes a thing.
type bank struct {
	*api
	landed atomic.Int64
	status atomic.Int64 // of the next write's reply, in place of 201
	gate   atomic.Pointer[harness.Gate]
}

func newBank(site *harness.Site) *bank {
	b := &bank{api: newAPI(site, `{"balance":0}`)}
	b.meddle(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if r.Method == http.MethodGet {
			serve(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		b.set(encode(map[string]int64{"balance": b.landed.Add(1)}))
		if gate := b.gate.Swap(nil); gate != nil {
			gate.Wait()
		}
		w.WriteHeader(int(max(b.status.Swap(0), http.StatusCreated)))
	})
	return b
}

func (b *bank) wantLanded(t *testing.T, want int64) {
	t.Helper()
	if got := b.landed.Load(); got != want {
		t.Errorf("%d writes landed, want %d", got, want)
	}
}

func TestDeclaringAResourceWeakensNoCall(t *testing.T) {
	t.Parallel()
	site := newSite(t, ledger)
	first, second := site.Sidecar("--agent", "first"), site.Sidecar("--agent", "second")
	const created, deposit = http.StatusCreated, `{"amount":5}`
	start := func() (*bank, string) {
		bank := newBank(site)
		first.Get(bank.URL + "/accounts/1")
		second.Get(bank.URL + "/accounts/1")
		return bank, bank.URL + "/accounts/1"
	}

	for _, name := range []string{"/deposits", "/frob"} { // of which only the reply shows an effect
		t.Run(name+" through another sidecar, and after a restart", func(t *testing.T) {
			bank, account := start()
			first.Post(account+name, deposit).Want(t, created, "executed")
			second.Get(account)
			second.Post(account+name, deposit).Want(t, created, "replayed")
			first.Restart()
			first.Post(account+name, deposit).Want(t, created, "replayed")
			bank.wantLanded(t, 1)
		})

		t.Run(name+" after a 500 and a new read", func(t *testing.T) {
			bank, account := start()
			bank.status.Store(http.StatusInternalServerError)
			first.Post(account+name, deposit).Want(t, http.StatusInternalServerError, "executed")
			first.Get(account)
			first.Post(account+name, deposit).Want(t, http.StatusConflict, "outcome_unknown")
			bank.wantLanded(t, 1)
		})
	}

	t.Run("an effect is still checked", func(t *testing.T) {
		bank, account := start()
		first.Post(account+"/deposits", deposit).Want(t, created, "executed")
		wantStale(t, second.Post(account+"/deposits", `{"amount":6}`))
		bank.wantLanded(t, 1)
	})

	t.Run("a patch whose reply was lost, after a new read", func(t *testing.T) {
		bank, account := start()
		gate := harness.NewGate(t)
		bank.gate.Store(gate)
		ctx, hangUp := context.WithCancel(t.Context())
		gone := make(chan harness.Reply)
		go func() { gone <- first.DoContext(ctx, http.MethodPatch, account, `{"add":5}`) }()
		harness.Eventually(t, "the patch to land", func() bool { return bank.landed.Load() == 1 })
		hangUp()
		<-gone
		first.Get(account)
		gate.Open()
		first.Do(http.MethodPatch, account, `{"add":5}`).Want(t, created, "replayed")
		bank.wantLanded(t, 1)
	})

	t.Run("a retry is still known by its base", func(t *testing.T) {
		bank, account := start()
		first.Do(http.MethodPatch, account, `{"add":5}`).Want(t, created, "executed")
		first.Do(http.MethodPatch, account, `{"add":5}`).Want(t, created, "replayed")
		first.Get(account)
		first.Do(http.MethodPatch, account, `{"add":5}`).Want(t, created, "executed")
		bank.wantLanded(t, 2)
	})

	t.Run("an exclusive call has one holder", func(t *testing.T) {
		bank, account := start()
		first.Post(account+"/owner", `{"by":1}`).Want(t, created, "executed")
		second.Get(account)
		second.Post(account+"/owner", `{"by":2}`).Want(t, http.StatusConflict, "already_claimed")
		bank.wantLanded(t, 1)
	})

	t.Run("a document can go back to what it was", func(t *testing.T) {
		bank, account := start()
		for _, on := range []string{"true", "false", "true"} {
			first.Post(account+"/versions", `{"account":{"on":`+on+`}}`).Want(t, created, "executed")
		}
		bank.wantLanded(t, 3)
	})
}
