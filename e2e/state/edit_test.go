package state_test

import (
	"net/http"
	"path"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestAnAgentsOwnUndeclaredChange(t *testing.T) {
	t.Parallel()
	site := newSite(t, "")
	sidecar := site.Sidecar()
	// Any call to /strict/1/review sets that field, after during has run.
	start := func(during func()) (*api, reader, reader) {
		api := newAPI(site, unreviewed)
		api.meddle(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			if path.Base(r.URL.Path) != "review" {
				serve(w, r)
				return
			}
			during()
			api.set(overlay(api.document(), `{"reviewed":true}`))
		})
		ann, bob := readers(t, sidecar, api.URL+"/strict/1")
		return api, ann, bob
	}
	review := func(r reader, method string) {
		t.Helper()
		if r.url += "/review"; r.do(method, `{}`).Status != ok {
			t.Fatal("the review failed")
		}
	}

	for _, method := range []string{http.MethodPost, http.MethodPut} {
		t.Run("does not stop its next write after "+method, func(t *testing.T) {
			api, ann, bob := start(func() {})
			review(ann, method)
			wantStale(t, bob.put(summarised))
			ann.put(both).Want(t, ok, "executed")
			api.want(t, both, 1)
		})
	}

	t.Run("does not hide a change before it", func(t *testing.T) {
		api, ann, _ := start(func() {})
		api.set(summarised)
		review(ann, http.MethodPost)
		wantStale(t, ann.put(reviewed))
		api.want(t, both, 0)
	})

	t.Run("does not hide a write during it", func(t *testing.T) {
		arrived, gate := make(chan struct{}), harness.NewGate(t)
		api, ann, bob := start(func() {
			close(arrived)
			gate.Wait()
		})
		go func() {
			defer gate.Open()
			<-arrived
			bob.put(summarised)
		}()
		review(ann, http.MethodPost)
		wantStale(t, ann.put(reviewed))
		api.want(t, both, 1)
	})
}
