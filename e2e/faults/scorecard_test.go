//go:build faults && linux

package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

var (
	rounds = flag.Int("rounds", 1, "how many times the scorecard goes through every fault")
	calls  = flag.Int("calls", 20, "how many calls to each upstream meet each of its faults in a round")
	seed   = flag.Uint64("seed", 1, "chooses each agent's sidecars and pauses")
)

func TestScorecard(t *testing.T) {
	card := &scorecard{entries: map[*payment]entry{}}
	wanted := &wantedCard{cells: map[[2]string]wantedCell{}}
	for n := range *rounds {
		t.Run(fmt.Sprint("round ", n+1), func(t *testing.T) {
			r := newRound(t, card, rand.New(rand.NewPCG(*seed, uint64(n))))
			r.playWireFaults()
			r.playWantedRepeats(wanted)
			r.playSidecarFaults()
			r.try(card.row("etcd's leader killed", false), killLeader)
			r.try(card.row("etcd's quota full", false), fillQuota)
			// An effect that is still on its way would go uncounted.
			for _, p := range r.bank.payments {
				harness.Eventually(t, "the bank to fall quiet", func() bool { return p.handling.Load() == 0 })
			}
		})
	}
	fmt.Println(card.table())
	fmt.Println(wanted.table())
	card.check(t)
	wanted.check(t)
}

func (r *round) playWireFaults() {
	bare := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}
	defer bare.CloseIdleConnections()
	var trials sync.WaitGroup
	defer trials.Wait()
	for _, wire := range wireFaults {
		for _, first := range []*http.Client{bare, nil} {
			row, started := r.card.row(wire.name, first == bare), make(chan struct{})
			trials.Go(func() {
				r.try(row, func(t *trial) {
					defer close(started) // one burst at a time, so that the load is not a fault of its own
					t.awaitArrival(t.start(*calls, first, wire.fault))
				})
			})
			<-started
		}
	}
}

// playSidecarFaults strikes one victim at a time, and waits out their leases together.
func (r *round) playSidecarFaults() {
	var trials sync.WaitGroup
	defer trials.Wait()
	for _, fate := range []struct {
		name   string
		strike func(*trial, *victim, *harness.Gate, batch)
	}{{"killed", kill}, {"paused", pause}} {
		for _, step := range steps {
			row, reached := r.card.row("sidecar "+fate.name+" "+step.name, false), harness.NewGate(r.t)
			trials.Go(func() {
				defer reached.Open()
				r.try(row, func(t *trial) {
					v, gate := t.newVictim(), harness.NewGate(t.t)
					payments := step.reach(t, v, gate)
					reached.Open()
					fate.strike(t, v, gate, payments)
				})
			})
			reached.Wait()
		}
	}
	lost, cutOff := r.card.row("etcd's replies lost", false), r.card.row("partition from etcd", false)
	trials.Go(func() { r.try(cutOff, partition) })
	r.try(lost, loseReplies)
}

type row struct {
	fault string
	bare  bool
}

type entry struct {
	row    row
	ending ending
}

// scorecard is how every payment ended. It is safe for concurrent use.
type scorecard struct {
	mu      sync.Mutex
	rows    []row
	entries map[*payment]entry
}

// row returns a row, which takes the next place in the table if it is new.
func (s *scorecard) row(fault string, bare bool) row {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := row{fault, bare}
	if !slices.Contains(s.rows, r) {
		s.rows = append(s.rows, r)
	}
	return r
}

func (s *scorecard) enter(r row, p *payment, e ending) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries[p] = entry{r, e}
}

func (s *scorecard) has(p *payment) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ended := s.entries[p]
	return ended
}

type cell struct{ calls, duplicates, suppressed, completed, unknown int }

// count holds what agents were told against the bank's ledger.
func (s *scorecard) count(kind string, chosen func(row) bool) (c cell) {
	for p, e := range s.entries {
		if p.kind != kind || !chosen(e.row) {
			continue
		}
		effects := int(p.effects.Load())
		c.calls++
		c.duplicates += max(effects-1, 0)
		switch {
		case e.ending == toldOfAnother || e.ending == toldDone && effects == 0:
			c.suppressed++
		case e.ending == toldDone:
			c.completed++
		case e.ending == toldUnknown:
			c.unknown++
		}
	}
	return c
}

func (s *scorecard) table() string {
	var table strings.Builder
	line := func(name string, bare bool, chosen func(row) bool) {
		fmt.Fprintf(&table, "| %s | %s | %d |", name, map[bool]string{true: "bare", false: "Semel"}[bare], s.count(offersNone, chosen).calls)
		for _, kind := range kinds {
			c := s.count(kind, chosen)
			fmt.Fprintf(&table, " %d / %d / %d / %d |", c.duplicates, c.suppressed, c.completed, c.unknown)
		}
		table.WriteByte('\n')
	}
	table.WriteString("Each cell: duplicates / wrongly suppressed / completed / left unknown\n\n")
	table.WriteString("| Fault | Agents | Calls a cell | Honours keys | Can be read back | Offers nothing | Has no route |\n|---|---|--:|--:|--:|--:|--:|\n")
	for _, r := range s.rows {
		line(r.fault, r.bare, func(other row) bool { return other == r })
	}
	for _, bare := range []bool{true, false} {
		line("**All**", bare, func(r row) bool { return r.bare == bare })
	}
	return table.String()
}

func (s *scorecard) check(t *testing.T) {
	for _, r := range s.rows {
		for _, kind := range kinds {
			c := s.count(kind, func(other row) bool { return other == r })
			finished := c.completed
			if mayStayUnknown(kind) {
				finished += c.unknown
			}
			if c.calls == 0 || !r.bare && (c.duplicates > 0 || c.suppressed > 0 || finished != c.calls) {
				t.Errorf("%s, at the upstream %q: %+v", r.fault, kind, c)
			}
		}
	}
	// Without this, a scorecard that cannot see a duplicate would pass.
	if c := s.count(honoursKeys, func(r row) bool { return r.bare }); c.duplicates == 0 {
		t.Error("bare agents made no duplicate")
	}
}
