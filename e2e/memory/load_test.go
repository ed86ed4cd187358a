package memory

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

var (
	sessions   = flag.Int("sessions", 40, "how many sessions run at once")
	operations = flag.Int("operations", 1200, "how many operations they make in all")
)

// tally is what agents saw. Foreign writes are counted by the store.
type tally struct {
	foreignRecords, ownRecords, mistakes, wronglyRefused atomic.Int64
}

func TestConcurrentSessionsStayApart(t *testing.T) {
	bare := &mem0{}
	direct := httptest.NewServer(bare)
	defer direct.Close()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: *sessions}}
	defer client.CloseIdleConnections()
	without := converse(t, direct.URL, client)

	guarded := &mem0{}
	site, up := guard(t, "mem0", guarded.ServeHTTP)
	var clients []*http.Client
	for range 4 {
		clients = append(clients, site.Sidecar().Client())
	}
	with := converse(t, up.URL, clients...)

	report := func(name string, seen *tally, store *mem0) {
		t.Logf("%-7s %d operations, %d with a mistake; delivered %d own and %d foreign records; %d foreign writes; %d correct requests refused",
			name, *operations, seen.mistakes.Load(), seen.ownRecords.Load(), seen.foreignRecords.Load(), store.foreignWrites, seen.wronglyRefused.Load())
	}
	report("bare:", without, bare)
	report("Semel:", with, guarded)
	if without.foreignRecords.Load() == 0 || bare.foreignWrites == 0 || with.ownRecords.Load() == 0 {
		t.Error("the run shows nothing")
	}
	if with.foreignRecords.Load() != 0 || guarded.foreignWrites != 0 || with.wronglyRefused.Load() != 0 {
		t.Error("sessions were not kept apart, or not served")
	}
}

func converse(t *testing.T, url string, clients ...*http.Client) *tally {
	seen := &tally{}
	var lastAdded atomic.Value // by anyone
	lastAdded.Store("m0")
	var all sync.WaitGroup
	for i := range *sessions {
		a := &agent{t: t, url: url, clients: clients, user: fmt.Sprint("u", i), random: rand.New(rand.NewPCG(7, uint64(i))), seen: seen, lastAdded: &lastAdded}
		all.Go(func() {
			for step := range *operations / *sessions {
				a.act(step)
			}
		})
	}
	all.Wait()
	return seen
}

// agent is one conversation. Its runtime knows the session, but one time in ten
// its model drops the user from a call, or swaps in another's user or record.
type agent struct {
	t         *testing.T
	url, user string
	clients   []*http.Client
	random    *rand.Rand
	seen      *tally
	lastAdded *atomic.Value
	own       []string
}

func (a *agent) act(step int) {
	kind, slip := a.random.IntN(10), a.random.IntN(20)
	if len(a.own) == 0 {
		kind = 0
	}
	user, id, correct := a.user, "", slip > 1
	if kind > 0 {
		id = a.own[len(a.own)-1]
	}
	if !correct {
		a.seen.mistakes.Add(1)
		user, id = []string{"", fmt.Sprint("u", a.random.IntN(*sessions))}[slip], a.lastAdded.Load().(string)
	}

	switch text := fmt.Sprint(a.user, " note ", step); kind {
	case 0, 1:
		for _, added := range a.call("POST", "/memories", fmt.Sprintf(`{"user_id":%q,"text":%q}`, user, text), correct) {
			if a.lastAdded.Store(added.ID); correct {
				a.own = append(a.own, added.ID)
			}
		}
	case 2:
		a.call("PUT", "/memories/"+id, fmt.Sprintf(`{"text":%q}`, text), correct)
	case 3:
		if a.call("DELETE", "/memories/"+id, "", correct); id == a.own[len(a.own)-1] {
			a.own = a.own[:len(a.own)-1]
		}
	case 4:
		a.count(a.call("GET", "/memories/"+id, "", correct))
	case 5, 6:
		a.count(a.call("GET", "/memories?user_id="+user, "", correct))
	default:
		a.count(a.call("POST", "/search", fmt.Sprintf(`{"filters":{"user_id":%q}}`, user), correct))
	}
}

func (a *agent) count(records []record) {
	for _, r := range records {
		if r.User == a.user {
			a.seen.ownRecords.Add(1)
		} else {
			a.seen.foreignRecords.Add(1)
		}
	}
}

func (a *agent) call(method, path, body string, correct bool) []record {
	request, _ := http.NewRequestWithContext(a.t.Context(), method, a.url+path, strings.NewReader(body))
	request.Header = http.Header{"Content-Type": {"application/json"}, "X-Author": {a.user}, "Baggage": {"semel.session=" + a.user}}
	response, err := a.clients[a.random.IntN(len(a.clients))].Do(request)
	if err != nil {
		a.t.Error(err)
		return nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	if correct && response.Header.Get("Semel-Outcome") == "refused" && a.seen.wronglyRefused.Add(1) < 5 {
		a.t.Logf("%s %s %s: %s", method, path, body, text)
	}

	var reply struct {
		record
		Results []record
	}
	if _ = json.Unmarshal(text, &reply); reply.ID != "" {
		return []record{reply.record}
	}
	return reply.Results
}
