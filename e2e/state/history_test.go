package state_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// thread is a document to which each write adds a message of its own, and a point.
type thread struct {
	Messages []string `json:"messages"`
	Points   int      `json:"points"`
}

// step is a read that saw a thread, or a write that added a message to one.
type step struct {
	saw     thread
	message string // empty for a read
}

// model is a thread that loses nothing. Unless it merges, a write also takes
// effect only on the very thread that its writer saw.
func model(merges bool) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return "" },
		Step: func(state, input, _ any) (bool, any) {
			s, messages := input.(step), state.(string)
			current := strings.Join(s.saw.Messages, "") == messages && s.saw.Points == len(s.saw.Messages)
			return current || merges && s.message != "", messages + s.message
		},
	}
}

// history is what the agents of one document saw.
type history struct {
	api   *api
	url   string
	began time.Time

	mu         sync.Mutex
	operations []porcupine.Operation
	doubtful   []porcupine.Operation // writes that got no clear answer
	accepted   int
	refused    int
}

func newHistory(site *harness.Site, folder string) *history {
	api := newAPI(site, `{"messages":[],"points":0}`)
	return &history{api: api, url: api.URL + folder + "1", began: time.Now()}
}

func (h *history) now() int64 { return int64(time.Since(h.began)) }

// round is one read, and one write from it. A write that gets no clear answer is
// sent again, to a sidecar that may have restarted meanwhile.
func (h *history) round(current func() agent, message string, think time.Duration) {
	a := current()
	read := porcupine.Operation{ClientId: a.number, Call: h.now()}
	reply := a.do(http.MethodGet, "")
	read.Return = h.now()
	if time.Sleep(think); reply.Err != nil || reply.Status != ok {
		return
	}
	saw := decode[thread](reply.Body)
	read.Input = step{saw: saw}

	write := porcupine.Operation{ClientId: a.number, Input: step{saw, message}, Call: h.now()}
	body := encode(thread{append(slices.Clip(saw.Messages), message), saw.Points + 1})
	reply = current().do(http.MethodPut, body)
	refused := reply.Code() == "stale_write" || reply.Code() == "store_unavailable"
	if !refused && reply.Status != ok {
		reply = current().do(http.MethodPut, body)
	}
	write.Return = h.now()

	h.mu.Lock()
	defer h.mu.Unlock()
	switch h.operations = append(h.operations, read); {
	case refused: // it is left out, so any read that shows it breaks the model
		h.refused++
	case reply.Status == ok:
		h.operations = append(h.operations, write)
		h.accepted++
	default:
		h.doubtful = append(h.doubtful, write)
	}
}

// check ends the history with what the API holds. A doubtful write that the API
// carried out must have taken effect, at any time after it began.
func (h *history) check(merges bool) porcupine.CheckResult {
	last := porcupine.Operation{Call: h.now(), Input: step{saw: decode[thread](h.api.document())}, Return: h.now()}
	operations, landed := append(h.operations, last), strings.Join(h.api.writes(), "")
	for _, write := range h.doubtful {
		if write.Return = math.MaxInt64; strings.Contains(landed, write.Input.(step).message) {
			operations = append(operations, write)
		}
	}
	return porcupine.CheckOperationsTimeout(model(merges), operations, harness.Patience)
}

func (h *history) progress() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.accepted
}

// traffic runs agents on each history, until the function that it returns is called.
func traffic(t *testing.T, client func(agent int) *http.Client, histories ...*history) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	for _, h := range histories {
		for i := range 4 {
			group.Go(func() {
				random := rand.New(rand.NewPCG(*seed, uint64(i)))
				current := func() agent { return agent{client(i), i, h.url} }
				for n := 0; ctx.Err() == nil; n++ {
					h.round(current, fmt.Sprintf("(%d.%d)", i, n), time.Duration(random.IntN(60))*time.Millisecond)
				}
			})
		}
	}
	return func() {
		cancel()
		group.Wait()
	}
}

func awaitWrites(t *testing.T, n int, histories ...*history) {
	t.Helper()
	for _, h := range histories {
		goal := h.progress() + n
		harness.Eventually(t, "more writes to be accepted", func() bool { return h.progress() >= goal })
	}
}

func TestHistoriesUnderKillsAndRestartsOfEtcd(t *testing.T) {
	t.Parallel()
	site := newSite(t, "")
	store, random := site.Store(), rand.New(rand.NewPCG(*seed, math.MaxUint64))
	var sidecars [2]atomic.Pointer[harness.Sidecar]
	start := func(i int) { sidecars[i].Store(site.Sidecar("--agent", fmt.Sprint("pod-", i))) }
	start(0)
	start(1)

	for round := range size(1, 9) {
		strict, merging := newHistory(site, "/strict/"), newHistory(site, "/merging/")
		both := []*history{strict, merging}
		stop := traffic(t, func(i int) *http.Client { return sidecars[i%2].Load().Client() }, both...)
		// Each fault strikes while the API has a write in hand, which it then carries out.
		during := func(fault func()) {
			awaitWrites(t, 10, both...)
			gate := harness.NewGate(t)
			<-both[random.IntN(2)].api.holdUp(http.MethodPut, gate)
			fault()
			gate.Open()
		}

		during(store.Kill)
		store.Restart()
		victims := [][]int{{0, 1}, {0}, {1}}[round%3]
		during(func() {
			for _, i := range victims {
				sidecars[i].Load().Kill()
			}
		})
		for _, i := range victims {
			start(i)
		}
		awaitWrites(t, 10, both...)
		stop()

		for _, h := range both {
			t.Logf("%s: %d writes accepted, %d refused, %d in doubt; %d reached the API", h.url, h.accepted, h.refused, len(h.doubtful), len(h.api.writes()))
			if result := h.check(h == merging); result != porcupine.Ok {
				t.Errorf("seed %d, round %d: the history of %s is %s, and ends in %s", *seed, round, h.url, result, h.api.document())
			}
		}
	}
}

func TestHistoriesWithNoSidecarBreakTheModels(t *testing.T) {
	t.Parallel()
	h, client := newHistory(harness.New(t), "/bare/"), direct(t)
	stop := traffic(t, func(int) *http.Client { return client }, h)
	awaitWrites(t, 20, h)
	stop()
	if h.check(false) != porcupine.Illegal || h.check(true) != porcupine.Illegal {
		t.Error("lost updates went unnoticed")
	}
}
