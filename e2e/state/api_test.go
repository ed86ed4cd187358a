package state_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

type fields = map[string]json.RawMessage

// api keeps documents under the last segment of their paths. The last write wins.
type api struct {
	*harness.Upstream
	// These are set before the first request.
	etags  bool // it sends ETags and honours If-Match
	stamps bool // it adds a revision to each document that it is sent

	meddler atomic.Pointer[meddler]

	mu     sync.Mutex
	docs   map[string]string
	landed []string // the bodies of the writes that it carried out
}

// meddler stands before the API, whose own handling of the request is serve.
type meddler func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc)

// newAPI starts an API that has the document with the ID 1.
func newAPI(site *harness.Site, document string) *api {
	a := &api{docs: map[string]string{"1": document}}
	a.Upstream = site.Upstream(func(w http.ResponseWriter, r *http.Request) {
		if meddle := a.meddler.Load(); meddle != nil {
			(*meddle)(w, r, a.serve)
		} else {
			a.serve(w, r)
		}
	})
	return a
}

func (a *api) meddle(m meddler) { a.meddler.Store(&m) }

// meddleOnce meddles with the next request that has the method. The channel is
// closed when that arrives.
func (a *api) meddleOnce(method string, m meddler) <-chan struct{} {
	var taken atomic.Bool
	arrived := make(chan struct{})
	a.meddle(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if r.Method != method || taken.Swap(true) {
			serve(w, r)
			return
		}
		close(arrived)
		m(w, r, serve)
	})
	return arrived
}

// holdUp has the next request with the method carried out only once the gate is
// open, even if its sender is gone by then.
func (a *api) holdUp(method string, gate *harness.Gate) <-chan struct{} {
	return a.meddleOnce(method, func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		gate.Wait()
		serve(w, r)
	})
}

func (a *api) serve(w http.ResponseWriter, r *http.Request) {
	content, _ := io.ReadAll(r.Body)
	id, body := path.Base(r.URL.Path), string(content)
	a.mu.Lock()
	defer a.mu.Unlock()
	document, exists := a.docs[id]
	switch wanted := r.Header.Get("If-Match"); {
	case !exists && r.Method != http.MethodPut:
		http.NotFound(w, r)
		return
	case a.etags && wanted != "" && wanted != etag(document):
		w.WriteHeader(http.StatusPreconditionFailed)
		return
	case a.etags && r.Header.Get("If-None-Match") == etag(document):
		w.WriteHeader(http.StatusNotModified)
		return
	case r.Method == http.MethodDelete:
		delete(a.docs, id)
		w.WriteHeader(http.StatusNoContent)
		return
	case r.Method == http.MethodPatch:
		document = a.store(id, overlay(document, body), body)
	case r.Method == http.MethodPut:
		document = a.store(id, body, body)
	}
	if a.etags {
		w.Header().Set("Etag", etag(document))
	}
	if json.Valid([]byte(document)) {
		w.Header().Set("Content-Type", "application/json")
	}
	fmt.Fprint(w, document)
}

func (a *api) store(id, document, sent string) string {
	if a.landed = append(a.landed, sent); a.stamps {
		document = overlay(document, fmt.Sprintf(`{"revision":%d}`, len(a.landed)))
	}
	a.docs[id] = document
	return document
}

func overlay(document, patch string) string {
	all := decode[fields](document)
	maps.Copy(all, decode[fields](patch))
	return encode(all)
}

func etag(document string) string { return fmt.Sprintf(`"%.8x"`, sha256.Sum256([]byte(document))) }

// set is a write that does not come through Semel.
func (a *api) set(document string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.docs["1"] = document
}

func (a *api) document() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.docs["1"]
}

func (a *api) writes() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.landed
}

// want checks the document, and how many PUTs and PATCHes led to it.
func (a *api) want(t testing.TB, document string, writes int) {
	t.Helper()
	if got, n := a.document(), len(a.writes()); got != document || n != writes {
		t.Fatalf("the API has %.500s after %d writes, want %.500s after %d", got, n, document, writes)
	}
}
