package state_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

const ok = http.StatusOK

func TestStaleWrites(t *testing.T) {
	t.Parallel()
	site := newSite(t, `
  - {name: open, match: {path: "/open/{id}"}, blind_writes: allow}
  - {name: watched, match: {path: "/watched/{id}"}, mode: observe}
`)
	sidecar := site.Sidecar("--agent", "desk")
	const row = `{"reviewed":false,"summary":""}`

	t.Run("a refusal says how to mend the write", func(t *testing.T) {
		api := newAPI(site, row)
		ann, bob := readers(t, sidecar, api.URL+"/strict/1")
		ann.do(http.MethodPatch, `{"reviewed":true}`).Want(t, ok, "executed")
		refusal := wantStale(t, bob.put(`{"reviewed":false,"summary":"short"}`))
		if !slices.Equal(refusal.Changed, []string{"$.reviewed"}) || string(refusal.Current) != api.document() {
			t.Errorf("%+v", refusal)
		}
		const mended = `{"reviewed":true,"summary":"short"}`
		wantStale(t, bob.put(mended)) // only a read gives a base
		bob.get()
		bob.put(mended).Want(t, ok, "executed")
		api.want(t, mended, 2)
	})

	t.Run("a merge keeps the other's field, and the ledger says whose", func(t *testing.T) {
		api := newAPI(site, row)
		ann, bob := readers(t, sidecar, api.URL+"/merging/1")
		first := ann.do(http.MethodPatch, `{"reviewed":true}`).Want(t, ok, "executed")
		merged := bob.put(`{"reviewed":false,"summary":"short"}`).Want(t, ok, "merged")
		refused := bob.put(`{"reviewed":false,"summary":"shorter"}`)
		wantStale(t, refused)
		api.want(t, `{"reviewed":true,"summary":"short"}`, 2)

		waitShown(t, site, merged.Call(), "merging /merging/1: merged, overtaken by desk ann in call "+first.Call()+"; changed: $.reviewed")
		waitShown(t, site, refused.Call(), "merging /merging/1: refused")
	})

	t.Run("a field that both changed is not merged", func(t *testing.T) {
		api := newAPI(site, row)
		ann, bob := readers(t, sidecar, api.URL+"/merging/1")
		const same = `{"reviewed":false,"summary":"short"}`
		first := ann.put(same).Want(t, ok, "executed")
		refused := bob.put(same)
		if refusal := wantStale(t, refused); !slices.Equal(refusal.Conflicts, []string{"$.summary"}) {
			t.Errorf("%+v", refusal)
		}
		api.want(t, same, 1)
		waitShown(t, site, refused.Call(), "refused, overtaken by desk ann in call "+first.Call())
	})

	t.Run("counters, appends and what is ignored", func(t *testing.T) {
		for _, method := range []string{http.MethodPut, http.MethodPatch} {
			api := newAPI(site, `{"messages":["hi"],"points":9007199254740992,"updated_at":0}`)
			ann, bob := readers(t, sidecar, api.URL+"/merging/1")
			ann.do(method, `{"messages":["hi","ann"],"points":9007199254740993,"updated_at":1}`).Want(t, ok, "executed")
			bob.do(method, `{"messages":["hi","<bob>"],"points":9007199254740993.5,"updated_at":2}`).Want(t, ok, "merged")
			const want = `{"messages":["hi","ann","<bob>"],"points":9007199254740994.5,"updated_at":2}`
			if got := api.writes()[1]; got != want {
				t.Errorf("%s sent %s", method, got)
			}
		}
	})

	t.Run("a write that is not stale keeps its bytes", func(t *testing.T) {
		api := newAPI(site, `{"updated_at":0}`)
		ann, _ := readers(t, sidecar, api.URL+"/merging/1")
		api.set(`{"updated_at":1}`)
		const spaced = "{ \"z\": 1.0,\n \"a\": \"\\u00fc\" }"
		ann.put(spaced).Want(t, ok, "executed")
		api.want(t, spaced, 1)
	})

	t.Run("what cannot be merged is refused", func(t *testing.T) {
		api := newAPI(site, "a line")
		ann, bob := readers(t, sidecar, api.URL+"/merging/1")
		ann.put("a line by Ann", "Content-Type: text/plain").Want(t, ok, "executed")
		if refusal := wantStale(t, bob.put("a line by Bob", "Content-Type: text/plain")); string(refusal.Current) != `"a line by Ann"` {
			t.Errorf("%+v", refusal)
		}
		api.set(`{}`)
		ann, bob = readers(t, sidecar, ann.url)
		api.set(`{"a":1}`)
		wantStale(t, ann.put(`{"b":1}`, `If-Match: "mine"`))
		wantStale(t, bob.do(http.MethodDelete, ""))
		api.want(t, `{"a":1}`, 1)
	})

	t.Run("a deleted document stays deleted", func(t *testing.T) {
		api := newAPI(site, row)
		ann, bob := readers(t, sidecar, api.URL+"/merging/1")
		ann.do(http.MethodDelete, "").Want(t, http.StatusNoContent, "executed")
		if refusal := wantStale(t, bob.put(row)); string(refusal.Current) != "null" {
			t.Errorf("%+v", refusal)
		}
		bob.get().Want(t, http.StatusNotFound, "")
		ann.put(`{"by":"ann"}`).Want(t, ok, "executed")
		wantStale(t, bob.put(`{"by":"bob"}`))
		api.want(t, `{"by":"ann"}`, 1)
	})

	t.Run("writers that have not read", func(t *testing.T) {
		api := newAPI(site, row)
		wantStale(t, reader{sidecar, "", api.URL + "/merging/1"}.put(`{}`))
		api.want(t, row, 0)
		reader{sidecar, "", api.URL + "/merging/2"}.put(`{}`).Want(t, ok, "executed")
		reader{sidecar, "", api.URL + "/merging/1"}.do(http.MethodPatch, `{"a":1}`).Want(t, ok, "executed")
		reader{sidecar, "", api.URL + "/open/1"}.put(`{}`).Want(t, ok, "executed")
		api.want(t, `{}`, 3)
	})

	t.Run("a document is not taken for missing because its query was left out", func(t *testing.T) {
		api := newAPI(site, row)
		api.meddle(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			if r.URL.Query().Get("space") == "" {
				serve = http.NotFound
			}
			serve(w, r)
		})
		wantStale(t, reader{sidecar, "", api.URL + "/strict/1?space=a"}.put(`{}`))
		api.want(t, row, 0)
	})

	t.Run("observing changes nothing", func(t *testing.T) {
		api := newAPI(site, row)
		ann, bob := readers(t, sidecar, api.URL+"/watched/1")
		ann.put(`{"by":"ann"}`).Want(t, ok, "")
		bob.put(`{"by":"bob"}`).Want(t, ok, "")
		api.want(t, `{"by":"bob"}`, 2)
		api.WantCount(4)
		sidecar.WaitLog("a write was stale, and would have been refused")

		process := reader{site.Sidecar(), "", api.URL + "/watched/2"}
		process.get(traced(1))
		process.get(traced(2))
		process.put(`{"by":"ann"}`, traced(1)).Want(t, ok, "")
		process.put(`{"by":"bob"}`, traced(2)).Want(t, ok, "")
		process.sidecar.WaitLog("a write was stale, and would have been refused")
	})
}

func waitShown(t *testing.T, site *harness.Site, call, text string) {
	t.Helper()
	var shown string
	harness.Eventually(t, "the call's conflict", func() bool {
		shown = site.Semel("calls", "show", call).Stdout
		return strings.Contains(shown, "Conflict")
	})
	if !strings.Contains(shown, text) {
		t.Errorf("no %q in:\n%s", text, shown)
	}
}

func TestRetriesAndRepeats(t *testing.T) {
	t.Parallel()
	site := newSite(t, "limits: {parse: 4KiB}")
	sidecar := site.Sidecar()

	t.Run("a retry counts once, and another reader's equal write counts too", func(t *testing.T) {
		api := newAPI(site, `{"points":5}`)
		ann, bob := readers(t, sidecar, api.URL+"/merging/1")
		ann.put(`{"points":6}`).Want(t, ok, "executed")
		bob.put(`{"points":6}`).Want(t, ok, "merged")
		ann.put(`{"points":6.0}`).Want(t, ok, "replayed")
		bob.put(`{"points":6}`).Want(t, ok, "replayed")
		api.want(t, `{"points":7}`, 2)
	})

	t.Run("on, off, on", func(t *testing.T) {
		api := newAPI(site, `{}`)
		ann, _ := readers(t, sidecar, api.URL+"/strict/1")
		for i := range 5 {
			ann.put(fmt.Sprintf(`{"on":%t}`, i%2 == 0)).Want(t, ok, "executed")
		}
		api.set(`{"on":false}`)
		ann.get()
		ann.put(`{"on":true}`).Want(t, ok, "executed")
		ann.put(`{"on":true}`, "Semel-Repeat: 1").Want(t, ok, "executed")
		api.want(t, `{"on":true}`, 7)
	})

	t.Run("a write is not taken for an older one when no read follows them", func(t *testing.T) {
		api := newAPI(site, `{"on":true}`)
		ann, _ := readers(t, sidecar, api.URL+"/strict/1")
		api.meddle(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			if seen := api.Requests(); seen[len(seen)-2].Method == http.MethodPut {
				serve = func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }
			}
			serve(w, r)
		})
		ann.put(`{"on":true}`).Want(t, ok, "executed")
		ann.put(`{"on":false}`).Want(t, ok, "executed")
		wantStale(t, ann.put(`{"on":true}`))
	})

	t.Run("writes too large to parse are told apart", func(t *testing.T) {
		api := newAPI(site, `{}`)
		ann, _ := readers(t, sidecar, api.URL+"/strict/1")
		api.meddle(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			serve(w, r)
			api.set(`{}`) // it keeps the content elsewhere
		})
		padding := strings.Repeat("x", 8<<10)
		for _, end := range []string{"a", "b", "a"} {
			ann.put(padding+end).Want(t, ok, "executed")
		}
		ann.put(padding+"a").Want(t, http.StatusConflict, "already_done") // a retry, whose reply was too large to keep
		api.want(t, `{}`, 3)
	})

	t.Run("a document too large to check is not overwritten", func(t *testing.T) {
		large := encode(strings.Repeat("x", 8<<10))
		api := newAPI(site, large)
		ann, _ := readers(t, sidecar, api.URL+"/strict/1")
		ann.put(`{}`).Want(t, http.StatusRequestEntityTooLarge, "too_large")
		api.want(t, large, 0)
	})

	t.Run("a write that the API turned down can be sent again", func(t *testing.T) {
		api := newAPI(site, `{"points":5}`)
		ann, _ := readers(t, sidecar, api.URL+"/merging/1")
		api.set(`{"points":7}`)
		api.meddleOnce(http.MethodPut, answer(http.StatusTooManyRequests))
		ann.put(`{"points":6}`).Want(t, http.StatusTooManyRequests, "merged")
		ann.put(`{"points":6}`).Want(t, ok, "merged")
		api.want(t, `{"points":8}`, 1)
	})

	t.Run("a document that looks like an error is still its writer's base", func(t *testing.T) {
		api := newAPI(site, `{}`)
		ann, _ := readers(t, sidecar, api.URL+"/strict/1")
		ann.put(`{"ok":false,"try":1}`).Want(t, ok, "executed")
		ann.put(`{"ok":false,"try":2}`).Want(t, ok, "executed")
		api.want(t, `{"ok":false,"try":2}`, 2)
	})
}

func answer(status int) meddler {
	return func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) { w.WriteHeader(status) }
}
