package state_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// hasty is a resource whose writes soon time out.
const hasty = `
  - {name: hasty, match: {path: "/hasty/{id}"}, on_conflict: merge, counters: [$.points], timeout: 2s, settles_in: 4s}
`

func TestAWriteThatTimesOutAndLandsLate(t *testing.T) {
	t.Parallel()
	site := newSite(t, hasty)
	api, gate := newAPI(site, `{"points":5}`), harness.NewGate(t)
	sidecar := site.Sidecar()
	ann, bob := readers(t, sidecar, api.URL+"/hasty/1")
	api.holdUp(http.MethodPut, gate)

	began := time.Now()
	ann.put(`{"points":6}`).Want(t, http.StatusBadGateway, "outcome_unknown")
	waiting := bob.begin(`{"points":15}`)
	ann.put(`{"points":6}`).Want(t, http.StatusConflict, "outcome_unknown")
	reader{sidecar, "bob", api.URL + "/hasty/2"}.put(`{}`).Want(t, ok, "executed") // only the one document is held
	ann.get()
	gate.Open()

	(<-waiting).Want(t, ok, "merged")
	if held := time.Since(began); held < 6*time.Second {
		t.Errorf("the document was held for only %v", held)
	}
	// Ann looked too early, and takes her write for lost.
	wantStale(t, ann.put(`{"points":6}`))
	api.want(t, `{"points":16}`, 3)
}

func TestAWriteThatNeverLands(t *testing.T) {
	t.Parallel()
	site := newSite(t, `
  - {name: slow, match: {path: "/slow/{id}"}, wait: 100ms, settles_in: 1h}
`)
	api, sidecar := newAPI(site, `{"points":5}`), site.Sidecar()

	ann, _ := readers(t, sidecar, api.URL+"/merging/1")
	api.meddleOnce(http.MethodPut, answer(http.StatusInternalServerError))
	ann.put(`{"points":6}`).Want(t, http.StatusInternalServerError, "executed")
	ann.get()
	ann.put(`{"points":6}`).Want(t, ok, "executed")

	ann, bob := readers(t, sidecar, api.URL+"/slow/1")
	api.meddleOnce(http.MethodPut, answer(http.StatusAccepted))
	ann.put(`{"points":7}`).Want(t, http.StatusAccepted, "executed")
	bob.put(`{"points":8}`).Want(t, http.StatusConflict, "in_progress")
	api.want(t, `{"points":6}`, 1)
}

func TestAReaderThatGivesUpOnItsWriteAndMakesItAgain(t *testing.T) {
	t.Parallel()
	site := newSite(t, "")
	api, gate := newAPI(site, `{"points":5}`), harness.NewGate(t)
	ann, _ := readers(t, site.Sidecar(), api.URL+"/merging/1")
	ann.giveUp(t, api.holdUp(http.MethodPut, gate), `{"points":6}`)

	ann.get()
	again := ann.begin(`{"points":6}`)
	gate.Open()
	wantStale(t, <-again)
	api.want(t, `{"points":6}`, 1)
}

func TestASidecarKilledDuringAWrite(t *testing.T) {
	t.Parallel()
	site := newSite(t, "")
	api, gate := newAPI(site, `{"points":5}`), harness.NewGate(t)
	doomed := site.Sidecar("--agent", "doomed")
	ann, eve := readers(t, doomed, api.URL+"/merging/1")
	_, bob := readers(t, site.Sidecar(), ann.url)

	arrived := api.holdUp(http.MethodPut, gate)
	lost := ann.begin(`{"points":6}`)
	<-arrived
	doomed.Kill()
	killed := time.Now()
	<-lost
	waiting := bob.begin(`{"points":15}`)
	doomed.Restart()
	ann.get()
	api.want(t, `{"points":5}`, 0)
	gate.Open()

	(<-waiting).Want(t, ok, "merged")
	t.Logf("the next write was answered %v after the kill", time.Since(killed).Round(100*time.Millisecond))
	wantStale(t, ann.put(`{"points":6}`)) // she read before her write had landed
	wantStale(t, eve.put(`{"points":6}`)) // her base died with the sidecar
	api.want(t, `{"points":16}`, 2)
}

func TestASidecarGivenUpForDeadDuringAWrite(t *testing.T) {
	t.Parallel()
	site := newSite(t, "")
	etcd := connect(t, site.Store())
	api, gate := newAPI(site, `{}`), harness.NewGate(t)
	ann, _ := readers(t, site.Sidecar(), api.URL+"/strict/1")
	other := site.Sidecar()

	// Ann's write lands, and the read that follows it is held up.
	readBack := make(chan (<-chan struct{}), 1)
	api.meddleOnce(http.MethodPut, func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		serve(w, r)
		readBack <- api.holdUp(http.MethodGet, gate)
	})
	first := ann.begin(`{"ann":1}`)
	<-<-readBack
	leases, err := etcd.Leases(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	time.Sleep(2 * time.Second) // no lease runs out sooner, and a sidecar relies on that
	for _, lease := range leases.Leases {
		_, _ = etcd.Revoke(t.Context(), lease.ID) // Bob's write shows that it worked
	}
	_, bob := readers(t, other, ann.url)
	bob.put(`{"ann":1,"bob":1}`).Want(t, ok, "executed")
	gate.Open()

	(<-first).Want(t, ok, "executed")
	harness.Eventually(t, "Ann's sidecar to have a new lease", func() bool { return ann.put(`{"ann":2}`).Code() != "store_unavailable" })
	api.want(t, `{"ann":1,"bob":1}`, 2)
}

func connect(t testing.TB, store *harness.Store) *clientv3.Client {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{store.Endpoint}, Logger: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestAnEvictedBase(t *testing.T) {
	t.Parallel()
	site := newSite(t, "limits: {bases: 64KiB}")
	document := encode(map[string]string{"text": strings.Repeat("x", 8<<10)})
	api, sidecar := newAPI(site, document), site.Sidecar()
	var all []reader
	for i := range 300 {
		all = append(all, reader{sidecar, fmt.Sprint(i), api.URL + "/merging/1"})
		all[i].get().Want(t, ok, "")
	}
	wantStale(t, all[0].put(`{}`))
	wantStale(t, all[255].put(`{}`))
	api.want(t, document, 0)
	all[297].put(`{}`).Want(t, ok, "executed")
}

func TestAReaderWhoseBaseWasEvictedIsNotTakenForAnother(t *testing.T) {
	t.Parallel()
	site := newSite(t, "limits: {bases: 64KiB}")
	api, sidecar := newAPI(site, `{}`), site.Sidecar()
	process, other := reader{sidecar, "", api.URL + "/merging/1"}, reader{sidecar, "", api.URL + "/merging/2"}
	other.get()
	for i := range 12 {
		api.set(encode(map[string]any{"points": i, "text": strings.Repeat("x", 8<<10)}))
		process.get(traced(i))
	}
	wantStale(t, process.put(`{"points":1}`, traced(0)))
	other.put(`{}`).Want(t, ok, "executed") // older reads do not push out another document's latest
}

func TestWithoutTheStoreReadsFlowAndWritesDoNot(t *testing.T) {
	t.Parallel()
	site := newSite(t, "")
	store := site.Store()
	api, sidecar := newAPI(site, `{"points":5}`), site.Sidecar()
	store.Kill()
	ann, bob := readers(t, sidecar, api.URL+"/merging/1")
	ann.put(`{"points":6}`).Want(t, http.StatusServiceUnavailable, "store_unavailable")
	api.want(t, `{"points":5}`, 0)

	store.Restart()
	harness.Eventually(t, "the store to be used again", func() bool { return ann.put(`{"points":6}`).Status == ok })
	bob.put(`{"points":6}`).Want(t, ok, "merged")
	api.want(t, `{"points":7}`, 2)
}
