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

const agents = 32

// fleet starts four sidecars, and returns their clients.
func fleet(site *harness.Site) (clients []*http.Client) {
	for i := range 4 {
		clients = append(clients, site.Sidecar("--agent", fmt.Sprint("pod-", i)).Client())
	}
	return clients
}

// direct returns a client with no sidecar.
func direct(t testing.TB) *http.Client {
	transport := &http.Transport{MaxIdleConnsPerHost: agents}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// agent is a plain HTTP client with a session of its own.
type agent struct {
	client *http.Client
	number int
	url    string
}

func (a agent) do(method, body string) harness.Reply {
	request, err := http.NewRequest(method, a.url, strings.NewReader(body))
	if err != nil {
		return harness.Reply{Err: err}
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Semel-Session": {fmt.Sprint("agent-", a.number)}}
	response, err := a.client.Do(request)
	if err != nil {
		return harness.Reply{Err: err}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return harness.Reply{Status: response.StatusCode, Header: response.Header, Body: string(text), Err: err}
}

// increment reads, thinks, and writes the whole document back with one more in a field.
func (a agent) increment(field string, think time.Duration) harness.Reply {
	read := a.do(http.MethodGet, "")
	if read.Err != nil || read.Status != ok {
		return read
	}
	document := decode[map[string]int](read.Body)
	time.Sleep(think)
	document[field]++
	return a.do(http.MethodPut, encode(document))
}

// crowd runs all the agents at once, spread over the clients.
func crowd(clients []*http.Client, url string, work func(agent)) {
	var group sync.WaitGroup
	for i := range agents {
		group.Go(func() { work(agent{clients[i%len(clients)], i, url}) })
	}
	group.Wait()
}

func TestIncrementsWithNoRetryCode(t *testing.T) {
	t.Parallel()
	site := newSite(t, "")
	sidecars, each := fleet(site), size(3, 50)
	all := agents * each
	race := func(name, folder string, clients ...*http.Client) (total, accepted int) {
		api, began := newAPI(site, `{"points":0}`), time.Now()
		var successes atomic.Int64
		crowd(clients, api.URL+folder+"1", func(a agent) {
			for range each {
				if reply := a.increment("points", 5*time.Millisecond); reply.Status == ok {
					successes.Add(1)
				} else if reply.Code() != "stale_write" {
					t.Errorf("%s: %+v", name, reply)
				}
			}
		})
		total, accepted = decode[map[string]int](api.document())["points"], int(successes.Load())
		t.Logf("%s: %d of %d writes accepted, total %d, in %v", name, accepted, all, total, time.Since(began).Round(100*time.Millisecond))
		if sent := len(api.writes()); sent != accepted {
			t.Errorf("%s: the API got %d writes", name, sent)
		}
		return total, accepted
	}

	if total, accepted := race("bare", "/bare/", direct(t)); total >= accepted {
		t.Error("no update was lost even with no sidecar, so this load shows nothing")
	}
	if total, accepted := race("reject", "/strict/", sidecars...); total != accepted || accepted == 0 {
		t.Error("the total is not the number of accepted writes")
	}
	if total, accepted := race("merge", "/merging/", sidecars...); total != all || accepted != all {
		t.Error("not every increment counted once")
	}
}

func TestAnAgentAloneSeesNoConflict(t *testing.T) {
	t.Parallel()
	site := newSite(t, "")
	sidecar, writes := site.Sidecar(), size(60, 10_000)
	for _, stamps := range []bool{false, true} {
		api := newAPI(site, `{}`)
		api.stamps = stamps
		alone := reader{sidecar, "", api.URL + "/strict/1"}
		var held string // the agent's copy
		for i := range writes {
			if i%10 == 0 { // it seldom reads, and never looks at a write's reply
				held = alone.get().Want(t, ok, "").Body
			}
			change := fmt.Sprintf(`{"step":%d}`, i%2)
			if held = overlay(held, change); i%3 == 0 {
				alone.do(http.MethodPatch, change).Want(t, ok, "executed")
			} else {
				alone.put(held).Want(t, ok, "executed")
			}
		}
		if got := len(api.writes()); got != writes {
			t.Errorf("the API got %d of %d writes", got, writes)
		}
		t.Logf("%d writes with no conflict, ending in %s", writes, api.document())
	}
}
