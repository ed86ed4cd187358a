//go:build faults && linux

package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

const declared = "declared"

// wantedRepeats are the ways in which two equal calls are both meant. Each makes
// its calls with a shopper, whose every call is one effect that it wants.
var wantedRepeats = []struct {
	name  string
	kinds []string
	play  func(*shopper)
}{
	{"a repeat marked with `Semel-Repeat`", []string{declared, undeclared}, func(s *shopper) {
		s.pay("Semel-Repeat: 1")
		s.pay("Semel-Repeat: 2")
	}},
	{"pay, DELETE, pay", []string{declared, undeclared}, func(s *shopper) {
		s.call(http.MethodDelete, "payments/"+s.pay(), "", false)
		s.pay()
	}},
	{"pay, cancel, pay", []string{undeclared}, func(s *shopper) {
		s.call(http.MethodPost, "payments/"+s.pay()+"/cancel", "", false)
		s.pay()
	}},
	{"a repeat under the application's next UUID", []string{undeclared}, func(s *shopper) {
		s.pay("Idempotency-Key: " + uuid.NewString())
		s.pay("Idempotency-Key: " + uuid.NewString())
	}},
	{"the same increment again", []string{undeclared}, func(s *shopper) {
		s.call(http.MethodPost, "pipeline", `[["incr","n"]]`, false)
		s.call(http.MethodPost, "pipeline", `[["incr","n"]]`, false)
	}},
	{"two callers with their own credentials", []string{declared, undeclared}, func(s *shopper) {
		s.together(func(n int) { s.pay(fmt.Sprint("Authorization: Bearer ", n)) })
	}},
	{"two callers with their own sessions", []string{declared, undeclared}, func(s *shopper) {
		s.together(func(n int) { s.pay(fmt.Sprint("Semel-Session: ", n)) })
	}},
	{"two callers that each open a cart", []string{undeclared}, func(s *shopper) {
		s.together(func(int) { s.call(http.MethodPost, "carts", `{}`, false) })
	}},
	{"two callers that are each given a secret", []string{undeclared}, func(s *shopper) {
		s.together(func(int) { s.call(http.MethodPost, "payment_intents", `{"amount":100}`, false) })
	}},
}

// shopper makes the calls of one trial, through either sidecar.
type shopper struct {
	*round
	url string

	mu       sync.Mutex
	wanted   int
	receipts map[string]bool
	effects  int                           // counted by the upstream
	hangUps  map[string]context.CancelFunc // by X-Request-Id
}

// pay gives up on its first try once the upstream has it, and tries again.
func (s *shopper) pay(headers ...string) (receipt string) {
	return s.call(http.MethodPost, "payments", `{"to":"kim","amount":100}`, true, headers...)
}

func (s *shopper) together(call func(n int)) {
	var callers sync.WaitGroup
	for n := range 2 {
		callers.Go(func() { call(n) })
	}
	callers.Wait()
}

func (s *shopper) call(method, path, body string, hangUp bool, headers ...string) (receipt string) {
	harness.Eventually(s.t, "an answer to a wanted call", func() bool {
		receipt, hangUp = s.try(method, path, body, hangUp, headers), false
		return receipt != ""
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wanted++
	s.receipts[receipt] = true
	return receipt
}

func (s *shopper) try(method, path, body string, hangUp bool, headers []string) (receipt string) {
	ctx, cancel := context.WithCancel(s.t.Context())
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, method, s.url+path, strings.NewReader(body))
	for _, header := range append(headers, "Content-Type: application/json", "X-Request-Id: "+uuid.NewString()) {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	s.mu.Lock()
	if hangUp {
		s.hangUps[request.Header.Get("X-Request-Id")] = cancel
	}
	s.mu.Unlock()
	s.round.mu.Lock()
	client := s.survivors[s.random.IntN(len(s.survivors))]
	s.round.mu.Unlock()

	response, err := client.Do(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	var reply struct{ ID, Count string }
	_ = json.NewDecoder(response.Body).Decode(&reply) // a refusal has neither
	return reply.ID + reply.Count
}

func (s *shopper) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.effects++
	number, hangUp := s.effects, s.hangUps[r.Header.Get("X-Request-Id")]
	s.mu.Unlock()
	if hangUp != nil {
		hangUp()
		time.Sleep(retryPause)
	}
	switch receipt := uuid.NewString(); {
	case strings.HasSuffix(r.URL.Path, "/pipeline"):
		fmt.Fprintf(w, `{"count":"%d"}`, number)
	case strings.HasSuffix(r.URL.Path, "_intents"):
		fmt.Fprintf(w, `{"id":%q,"client_secret":"%[1]s_secret"}`, receipt)
	default:
		fmt.Fprintf(w, `{"id":%q}`, receipt)
	}
}

func (r *round) playWantedRepeats(card *wantedCard) {
	for _, repeat := range wantedRepeats {
		var trials sync.WaitGroup
		for _, kind := range repeat.kinds {
			for range max(*calls/3, 1) { // which leaves the small quota to its own fault
				s := &shopper{round: r, receipts: map[string]bool{}, hangUps: map[string]context.CancelFunc{}}
				s.url = r.site.Upstream(s.serve).URL + "/" + kind + "/shop/"
				trials.Go(func() {
					repeat.play(s)
					card.enter(repeat.name, kind, s)
				})
			}
		}
		trials.Wait()
	}
}

type wantedCell struct{ calls, duplicates, suppressed int }

// wantedCard is what became of the wanted repeats. It is safe for concurrent use.
type wantedCard struct {
	mu    sync.Mutex
	cells map[[2]string]wantedCell // by row and kind
}

// enter counts a call as suppressed if it has no effect, or no receipt, of its own.
func (w *wantedCard) enter(name, kind string, s *shopper) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	c := w.cells[[2]string{name, kind}]
	c.calls += s.wanted
	c.duplicates += max(s.effects-s.wanted, 0)
	c.suppressed += s.wanted - min(s.effects, len(s.receipts))
	w.cells[[2]string{name, kind}] = c
}

func (w *wantedCard) table() string {
	table := "Each cell: calls / duplicates / wrongly suppressed\n\n| Both calls are wanted | On a route | With no route |\n|---|--:|--:|\n"
	for _, repeat := range wantedRepeats {
		table += "| " + repeat.name + " |"
		for _, kind := range []string{declared, undeclared} {
			if c, played := w.cells[[2]string{repeat.name, kind}]; played {
				table += fmt.Sprintf(" %d / %d / %d", c.calls, c.duplicates, c.suppressed)
			}
			table += " |"
		}
		table += "\n"
	}
	return table
}

func (w *wantedCard) check(t *testing.T) {
	for _, repeat := range wantedRepeats {
		for _, kind := range repeat.kinds {
			if c := w.cells[[2]string{repeat.name, kind}]; c.calls == 0 || c.duplicates > 0 || c.suppressed > 0 {
				t.Errorf("%s, %s: %+v", repeat.name, kind, c)
			}
		}
	}
}
