package state_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestADocumentThatOnlyItsReadsResultNames(t *testing.T) {
	t.Parallel()
	site := newSite(t, `
  - name: pull
    read: {path: /graphql, name: pull, id: $.result.data.pull.id, document: $.result.data.pull.fields}
    write: {path: /graphql, name: updatePull, id: $.body.variables.id, document: $.body.variables.fields}
    on_conflict: merge
`)
	var node atomic.Value // the id that number 7 stands for
	node.Store("PR_a")
	api := newAPI(site, unreviewed)
	api.meddle(func(w http.ResponseWriter, r *http.Request, _ http.HandlerFunc) {
		body, _ := io.ReadAll(r.Body)
		if written := decode[struct{ Variables fields }](string(body)).Variables["fields"]; written != nil {
			api.set(string(written))
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"data":{"pull":{"id":%q,"fields":%s}}}`, node.Load(), api.document())
	})
	sidecar := site.Sidecar()
	ann, bob := reader{sidecar, "ann", api.URL + "/graphql"}, reader{sidecar, "bob", api.URL + "/graphql"}
	read := func(r reader) { r.do(http.MethodPost, `{"query":"{ pull(number: 7) { id fields } }"}`).Want(t, ok, "") }
	write := func(r reader, document string) harness.Reply {
		const query = `mutation($id: ID!, $fields: JSON!) { updatePull(id: $id, fields: $fields) { id } }`
		return r.do(http.MethodPost, fmt.Sprintf(`{"query":%q,"variables":{"id":"PR_a","fields":%s}}`, query, document))
	}

	wantStale(t, write(ann, reviewed))
	read(ann)
	read(bob)
	write(ann, reviewed).Want(t, ok, "executed")
	write(bob, summarised).Want(t, ok, "merged")
	api.want(t, both, 0)

	read(ann)
	node.Store("PR_b") // what the same read gives now says nothing of the first
	wantStale(t, write(ann, unreviewed))
	api.want(t, both, 0)
}

func TestShapesOfAPI(t *testing.T) {
	t.Parallel()
	site := newSite(t, `
  - name: ticket
    match: {path: ["/tickets/{id}", "/v2/tickets/{id}"]}
    id: $.path.id
  - name: profile
    read: {path: /profile, id: $.query.user, document: $.result.profile}
    write: {method: POST, path: /profile/save, id: $.body.user, document: $.body.profile}
    on_conflict: merge
  - name: graph
    write: {method: POST, path: /entities}
    id: []
`)
	sidecar := site.Sidecar()

	t.Run("one document under two URLs", func(t *testing.T) {
		api := newAPI(site, `{}`)
		ann, bob := readers(t, sidecar, api.URL+"/tickets/1")
		ann.url = api.URL + "/v2/tickets/1"
		ann.put(`{"by":"ann"}`).Want(t, ok, "executed")
		wantStale(t, bob.put(`{"by":"bob"}`))
		api.want(t, `{"by":"ann"}`, 1)
	})

	t.Run("ids in a query and a body", func(t *testing.T) {
		api := newAPI(site, `{"profile":{},"user":1}`)
		api.meddle(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			if r.URL.Path = "/" + r.URL.Query().Get("user"); r.Method == http.MethodPost {
				r.Method, r.URL.Path = http.MethodPut, "/1"
			}
			serve(w, r)
		})
		ann, bob := readers(t, sidecar, api.URL+"/profile?user=1")
		ann.url, bob.url = api.URL+"/profile/save", api.URL+"/profile/save"
		ann.do(http.MethodPost, `{"user":1,"profile":{"city":"Oslo"}}`).Want(t, ok, "executed")
		bob.do(http.MethodPost, `{"user":1,"profile":{"lang":"nb"}}`).Want(t, ok, "merged")
		bob.do(http.MethodPost, `{"profile":{}}`).Want(t, http.StatusUnprocessableEntity, "field_missing")
		wantStale(t, reader{sidecar, "eve", ann.url}.do(http.MethodPost, `{"user":"1","profile":{}}`))
		api.want(t, `{"profile":{"city":"Oslo","lang":"nb"},"user":1}`, 2)
	})

	t.Run("a store that cannot take parallel writes gets them one at a time", func(t *testing.T) {
		var entities atomic.Int64
		api := site.Upstream(func(_ http.ResponseWriter, r *http.Request) {
			loaded := entities.Load()
			_, _ = io.Copy(io.Discard, r.Body)
			time.Sleep(10 * time.Millisecond)
			entities.Store(loaded + 1)
		})
		var group sync.WaitGroup
		for i := range 12 {
			group.Go(func() { sidecar.Post(api.URL+"/entities", fmt.Sprintf(`{"name":"e%d"}`, i)) })
		}
		group.Wait()
		sidecar.Post(api.URL+"/entities", `{"name":"e0"}`).Want(t, ok, "replayed")
		if got := entities.Load(); got != 12 {
			t.Errorf("%d of 12 entities were kept", got)
		}
	})

	t.Run("an ETag stops a writer that slips in after the check", func(t *testing.T) {
		api := newAPI(site, `{"points":5}`)
		api.etags = true
		ann, _ := readers(t, sidecar, api.URL+"/merging/1")
		api.meddleOnce(http.MethodPut, func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			api.set(`{"points":15}`)
			serve(w, r)
		})
		ann.put(`{"points":6}`).Want(t, ok, "merged")
		api.want(t, `{"points":16}`, 1)
	})

	t.Run("an ETag shows a writer that slips in after the write", func(t *testing.T) {
		api := newAPI(site, `{}`)
		api.etags = true
		ann, _ := readers(t, sidecar, api.URL+"/strict/1")
		api.meddleOnce(http.MethodPut, func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			serve(w, r)
			api.set(`{"a":1,"outside":true}`)
		})
		ann.put(`{"a":1}`).Want(t, ok, "executed")
		wantStale(t, ann.put(`{"a":2}`))
	})

	t.Run("a write that is always overtaken gives up", func(t *testing.T) {
		api := newAPI(site, `{"points":0}`)
		api.etags = true
		ann, _ := readers(t, sidecar, api.URL+"/merging/1")
		var tries atomic.Int64
		api.meddle(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			if r.Method == http.MethodPut {
				api.set(fmt.Sprintf(`{"points":%d}`, tries.Add(1)))
			}
			serve(w, r)
		})
		ann.put(`{"points":100}`).Want(t, http.StatusConflict, "in_progress")
		api.want(t, `{"points":8}`, 0)
	})

	t.Run("a conditional read still gives a base", func(t *testing.T) {
		api := newAPI(site, `{}`)
		api.etags = true
		ann := reader{sidecar, "ann", api.URL + "/strict/1"}
		ann.get("If-None-Match: "+etag(`{}`)).Want(t, ok, "")
		ann.put(`{"a":1}`).Want(t, ok, "executed")
	})

	t.Run("the check is made with the write's credentials", func(t *testing.T) {
		api := newAPI(site, `{"secret":1}`)
		api.meddle(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			if r.Header.Get("Authorization") != "Bearer good" {
				serve = func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }
			}
			serve(w, r)
		})
		ann := reader{sidecar, "ann", api.URL + "/strict/1"}
		ann.get("Authorization: Bearer good").Want(t, ok, "")
		if reply := ann.put(`{}`, "Authorization: Bearer old").Want(t, http.StatusUnauthorized, "upstream_unreachable"); strings.Contains(reply.Body, "secret") {
			t.Errorf("the refusal shows the document: %s", reply.Body)
		}
		ann.put(`{}`, "Authorization: Bearer good").Want(t, ok, "executed")
		api.want(t, `{}`, 1)
	})
}
