package state_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

var spans atomic.Uint64

// traceparent is the value of that header for a new span of the numbered trace.
func traceparent(trace int) string { return fmt.Sprintf("00-%032x-%016x-01", trace+1, spans.Add(1)) }

func traced(trace int) string { return "Traceparent: " + traceparent(trace) }

func newTrace() string { return traced(1<<32 + int(spans.Add(1))) }

func TestIncrementsInOneProcess(t *testing.T) {
	t.Parallel()
	site := newSite(t, "")
	sidecar, each := site.Sidecar("--session", "everyone"), size(3, 50)
	for name, header := range map[string]func(agent, round int) string{
		"session.id":             func(agent, _ int) string { return fmt.Sprint("Baggage: tier=1, session.id=", agent) },
		"gen_ai.conversation.id": func(agent, _ int) string { return fmt.Sprint("Baggage: session.id=1,gen_ai.conversation.id=", agent) },
		"a trace for each agent": func(agent, _ int) string { return traced(agent) },
		"a trace for each round": func(agent, round int) string { return traced(round*agents + agent) },
	} {
		api := newAPI(site, `{"points":0}`)
		process := reader{sidecar, "", api.URL + "/merging/1"}
		var group sync.WaitGroup
		for agent := range agents {
			group.Go(func() {
				for round := range each {
					points := decode[map[string]int](process.get(header(agent, round)).Body)["points"]
					time.Sleep(5 * time.Millisecond)
					if reply := process.put(fmt.Sprintf(`{"points":%d}`, points+1), header(agent, round)); reply.Status != ok {
						t.Errorf("%s: %+v", name, reply)
					}
				}
			})
		}
		group.Wait()
		t.Logf("%s: %s after %d writes", name, api.document(), agents*each)
		api.want(t, fmt.Sprintf(`{"points":%d}`, agents*each), agents*each)
	}
}

const (
	unreviewed = `{"reviewed":false,"summary":""}`
	reviewed   = `{"reviewed":true,"summary":""}`
	summarised = `{"reviewed":false,"summary":"short"}`
	both       = `{"reviewed":true,"summary":"short"}`
)

// alike are the ways in which the agents of one process look the same.
var alike = map[string]func() string{
	"no trace":              func() string { return "Accept: */*" },
	"one trace":             func() string { return traced(0) },
	"a trace for each call": newTrace,
}

func TestASummaryOverAReviewWithNothingToTellAgentsApart(t *testing.T) {
	t.Parallel()
	site := newSite(t, "")
	sidecar := site.Sidecar()
	for name, header := range alike {
		for _, folder := range []string{"/strict/", "/merging/"} {
			for _, looksAgain := range []bool{false, true} {
				t.Run(fmt.Sprint(name, folder, looksAgain), func(t *testing.T) {
					api := newAPI(site, unreviewed)
					process := reader{sidecar, "", api.URL + folder + "1"}
					process.get(header())
					process.get(header())
					process.put(reviewed, header()).Want(t, ok, "executed")
					if looksAgain {
						process.get(header())
					}
					if refusal := wantStale(t, process.put(summarised, header())); fmt.Sprint(refusal.Changed) != "[$.reviewed]" {
						t.Errorf("%+v", refusal)
					}
					wantStale(t, process.put(summarised, header()))
					api.want(t, reviewed, 1)

					process.get(header())
					process.put(both, header()).Want(t, ok, "executed")
					api.want(t, both, 2)
				})
			}
		}
	}
}

func TestWhatContentTellsOfTwoWritesAfterTwoReads(t *testing.T) {
	t.Parallel()
	site := newSite(t, `
  - {name: solo, match: {path: "/solo/{id}"}, older_reads: forget}
`)
	sidecar := site.Sidecar()
	for _, c := range []struct{ name, folder, method, start, first, second, want string }{
		{"members that each added", "strict", "PUT", `{}`, `{"ann":1}`, `{"bob":1}`, "stale_write"},
		{"items that each added", "strict", "PUT", `{"l":[],"n":0}`, `{"l":["a"],"n":1}`, `{"l":["b"],"n":1}`, "stale_write"},
		{"lines that each changed", "strict", "PUT", "one\ntwo\n", "ONE\ntwo\n", "one\nTWO\n", "stale_write"},
		{"a counter that each raised", "merging", "PUT", `{"points":5}`, `{"points":6}`, `{"points":6}`, "stale_write"},
		{"a patch that restates the row", "merging", "PATCH", unreviewed, reviewed, summarised, "stale_write"},

		{"a write that builds on the last", "strict", "PUT", unreviewed, reviewed, both, "executed"},
		{"a field that is set twice", "strict", "PUT", `{"s":"new"}`, `{"s":"running"}`, `{"s":"done"}`, "executed"},
		{"a change that is taken back", "strict", "PUT", unreviewed, reviewed, unreviewed, "executed"},
		{"a patch of only what it changes", "strict", "PATCH", `{"id":1,"busy":false}`, `{"busy":true}`, `{"busy":false,"result":1}`, "executed"},
		{"a retry", "strict", "PUT", unreviewed, reviewed, reviewed, "replayed"},
		{"a resource with one reader", "solo", "PUT", unreviewed, reviewed, summarised, "executed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			api := newAPI(site, c.start)
			process := reader{sidecar, "", api.URL + "/" + c.folder + "/1"}
			process.get()
			process.get()
			process.do(c.method, c.first).Want(t, ok, "executed")
			status, writes := ok, 1
			switch c.want {
			case "stale_write":
				status = http.StatusConflict
			case "executed":
				writes = 2
			}
			process.do(c.method, c.second).Want(t, status, c.want)
			if got := api.writes(); len(got) != writes {
				t.Errorf("the API got %q", got)
			}
		})
	}
}

func TestOneProcess(t *testing.T) {
	t.Parallel()
	site := newSite(t, "")
	sidecar := site.Sidecar()
	start := func(document string) (*api, reader) {
		api := newAPI(site, document)
		return api, reader{sidecar, "", api.URL + "/merging/1"}
	}

	t.Run("nothing is merged from one of two reads", func(t *testing.T) {
		for _, header := range []func() string{alike["no trace"], newTrace} {
			api, process := start(`{"points":0}`)
			process.get(header())
			api.set(`{"points":5}`)
			process.get(header())
			api.set(`{"points":7}`)
			wantStale(t, process.put(`{"points":1}`, header())) // one more, or four less
			api.want(t, `{"points":7}`, 0)
		}
	})

	t.Run("a merge is made where the base is certain", func(t *testing.T) {
		api, process := start(`{"points":0}`)
		process.get()
		api.set(`{"points":5,"title":"new"}`)
		process.get()
		process.get()
		api.set(`{"points":7,"title":"new"}`)
		process.put(`{"points":6,"title":"new"}`).Want(t, ok, "merged")
		api.want(t, `{"points":8,"title":"new"}`, 1)
	})

	t.Run("a reader that names itself starts from its latest read", func(t *testing.T) {
		for _, header := range []string{"Semel-Session: ann", "Baggage: session.id=ann", traced(7)} {
			api, process := start(`{"points":0}`)
			process.get(header)
			api.set(`{"points":5}`)
			process.get(header)
			api.set(`{"points":7}`)
			process.put(`{"points":6}`, header).Want(t, ok, "merged")
			api.want(t, `{"points":8}`, 1)
		}
	})

	t.Run("reads at one time are two readers'", func(t *testing.T) {
		api, process := start(`{"by":""}`)
		gate, slow := harness.NewGate(t), make(chan harness.Reply)
		arrived := api.holdUp(http.MethodGet, gate)
		go func() { slow <- process.get() }()
		<-arrived
		process.get()
		gate.Open()
		<-slow
		process.put(`{"by":"ann"}`).Want(t, ok, "executed")
		wantStale(t, process.put(`{"by":"bob"}`))
		api.want(t, `{"by":"ann"}`, 1)
	})

	t.Run("a write that is made again after a new read is meant", func(t *testing.T) {
		api, process := start(unreviewed)
		for range 5 {
			process.get()
		}
		process.put(reviewed).Want(t, ok, "executed")
		wantStale(t, process.put(summarised))
		process.get()
		process.put(summarised).Want(t, ok, "executed")
		api.want(t, summarised, 2)
	})

	t.Run("a session does not start from another's read", func(t *testing.T) {
		api, process := start(unreviewed)
		process.get("Baggage: session.id=ann")
		wantStale(t, process.put(reviewed, "Baggage: session.id=bob"))
		api.want(t, unreviewed, 0)
	})

	t.Run("a caller with no trace does not disturb one that has", func(t *testing.T) {
		api, process := start(`{"points":0}`)
		process.get()
		process.get(traced(1))
		process.put(`{"points":1}`).Want(t, ok, "executed")
		process.do(http.MethodPatch, `{"title":"new"}`, newTrace()).Want(t, ok, "executed")
		process.put(`{"points":1}`, traced(1)).Want(t, ok, "merged")
		api.want(t, `{"points":2,"title":"new"}`, 3)
	})

	t.Run("a patch under another trace uses the read", func(t *testing.T) {
		api, process := start(unreviewed)
		process.get(newTrace())
		process.do(http.MethodPatch, `{"reviewed":true}`, newTrace()).Want(t, ok, "executed")
		process.put(summarised, newTrace()).Want(t, ok, "executed")
		api.want(t, summarised, 2)
	})

	t.Run("a write that was given up is not counted again under a new trace", func(t *testing.T) {
		api, process := start(`{"points":5}`)
		gate := harness.NewGate(t)
		process.get(traced(1))
		process.giveUp(t, api.holdUp(http.MethodPut, gate), `{"points":6}`, traced(1))
		process.get(traced(2))
		again := process.begin(`{"points":6}`, traced(2))
		gate.Open()
		wantStale(t, <-again)
		api.want(t, `{"points":6}`, 1)
	})

	t.Run("baggage and traces do not keep duplicates apart", func(t *testing.T) {
		api := site.Upstream(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) })
		for i, mark := range []string{"executed", "replayed"} {
			baggage := fmt.Sprintf("Baggage: session.id=%d,gen_ai.conversation.id=%d", i, i)
			sidecar.Post(api.URL+"/payments", `{"amount":5}`, baggage, traced(i)).Want(t, http.StatusCreated, mark)
		}
		api.WantCount(1)
	})
}

// The agent reads up to three times or not at all, and changes one field of its copy.
func TestAnAgentAloneThatReadsAsItLikes(t *testing.T) {
	t.Parallel()
	site := newSite(t, "")
	sidecar, writes := site.Sidecar(), size(60, 10_000)
	for name, headers := range map[string][2]func() string{
		"no trace":                 {alike["no trace"], alike["no trace"]},
		"a trace for each call":    {newTrace, newTrace},
		"a trace for its reads":    {alike["one trace"], func() string { return traced(1) }},
		"a session for its writes": {newTrace, func() string { return "Baggage: session.id=ann" }},
	} {
		api, random := newAPI(site, `{}`), rand.New(rand.NewPCG(*seed, 0))
		api.stamps = true
		alone := reader{sidecar, "", api.URL + "/strict/1"}
		held := alone.get(headers[0]()).Body
		for i := range writes {
			for range random.IntN(7) - 3 {
				held = alone.get(headers[0]()).Want(t, ok, "").Body
			}
			field, value := []string{"a", "b", "c"}[random.IntN(3)], []string{`true`, `false`, `"x"`, `1`, `2`}[random.IntN(5)]
			if string(decode[fields](held)[field]) == value {
				value = "null"
			}
			change := fmt.Sprintf(`{%q:%s}`, field, value)
			if held = overlay(held, change); i%3 == 0 {
				alone.do(http.MethodPatch, change, headers[1]()).Want(t, ok, "executed")
			} else {
				alone.put(held, headers[1]()).Want(t, ok, "executed")
			}
		}
		if got := len(api.writes()); got != writes {
			t.Errorf("%s: the API got %d of %d writes", name, got, writes)
		}
		t.Logf("%s: %d writes with no conflict", name, writes)
	}
}
