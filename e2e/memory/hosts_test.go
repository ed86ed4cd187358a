package memory

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestMemoryUnderAnotherNameOfItsHost(t *testing.T) {
	t.Parallel()
	store := &mem0{}
	store.add("kim", "tea")
	store.add("kim2", "secret")
	site, up := guard(t, "mem0", store.ServeHTTP)
	kim := site.Sidecar("--session", "kim")
	for _, name := range []string{"localhost", "LOCALHOST", "[::ffff:127.0.0.1]", "127.0.0.1"} {
		url := strings.Replace(up.URL, "127.0.0.1", name, 1)
		wantBody(t, kim.Get(url+"/memories"), "tea", "!secret")
		kim.Do("DELETE", url+"/memories/m1", "").Want(t, 403, "session_mismatch")
	}

	var entries []struct{ Store string }
	if site.JSON(&entries, "sessions", "whose", "m0"); len(entries) != 1 || entries[0].Store != up.Host {
		t.Errorf("one record is indexed as %v", entries)
	}
}

func TestAResourceUnderAnotherNameOfItsHost(t *testing.T) {
	t.Parallel()
	for _, host := range []string{`host: "127.0.0.1", `, `host: localhost, `, `host: [localhost, "127.0.0.1"], `, ""} {
		var document atomic.Value
		document.Store([]byte(`{"by":"nobody"}`))
		site := harness.New(t)
		up := site.Upstream(func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); r.Method == http.MethodPut {
				document.Store(body)
			}
			answer(w, json.RawMessage(document.Load().([]byte)))
		})
		site.Policy(`resources: [{name: note, match: {` + host + `path: /note}}]`)
		sidecar, byAddress := site.Sidecar(), up.URL+"/note"
		byName := strings.Replace(byAddress, "127.0.0.1", "localhost", 1)

		wantBody(t, sidecar.Get(byName, as("kim")), "nobody")
		wantBody(t, sidecar.Get(byName, as("lee")), "nobody")
		sidecar.Do("PUT", byAddress, `{"by":"kim"}`, as("kim")).Want(t, 200, "executed")
		sidecar.Do("PUT", byName, `{"by":"lee"}`, as("lee")).Want(t, 409, "stale_write")
	}
}
