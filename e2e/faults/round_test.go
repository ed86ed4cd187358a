//go:build faults && linux

package faults

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// The short retention only makes the sweeper come round often. No record is
// swept inside its window.
const scorecardPolicy = `
timeout: 3s
wait: 2s
window: 1h
retention: 8s
routes:
  - name: keys
    match: {method: POST, path: /keys/payments}
    upstream_key: {header: Idempotency-Key, ttl: 24h}
  - name: read-back
    match: {method: POST, path: /read-back/payments}
    verify: {path: /read-back/payments, query: {ref: $.body.ref}, found: "$.result[0]", settles_in: 5s}
  - name: nothing
    match: {method: POST, path: /nothing/payments}
  - name: wanted
    match: {method: POST, path: "/declared/shop/payments"}
`

// settlesIn is the read-back route's settles_in.
const settlesIn = 5 * time.Second

// round is one cluster, one bank, and two sidecars that no fault is aimed at.
type round struct {
	t         *testing.T
	site      *harness.Site
	cluster   *harness.Cluster
	bank      *bank
	survivors []*http.Client
	card      *scorecard

	mu     sync.Mutex
	random *rand.Rand
	serial int
}

func newRound(t *testing.T, card *scorecard, random *rand.Rand) *round {
	r := &round{t: t, site: harness.New(t), bank: newBank(t), card: card, random: random}
	r.site.Policy(scorecardPolicy)
	r.cluster = r.site.Cluster("http", "--quota", "64MiB")
	r.site.Setenv("SEMEL_ETCD", strings.Join(r.cluster.Addresses(), ","))
	r.survivors = []*http.Client{r.site.Sidecar().Client(), r.site.Sidecar().Client()}
	return r
}

// newAgent returns an agent whose payment differs from the others only in a digit.
func (r *round) newAgent(kind string, fault func(*delivery)) *agent {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.serial++
	p := &payment{ref: fmt.Sprint("p", r.serial), kind: kind, fault: fault}
	r.bank.expect(p)
	return &agent{
		payment: p, bank: r.bank, first: r.survivors[r.random.IntN(len(r.survivors))], later: r.survivors,
		random: rand.New(rand.NewPCG(r.random.Uint64(), 0)),
	}
}

// trial is the calls that meet one fault: one row of the scorecard.
type trial struct {
	*round
	row    row
	healed chan struct{}
	agents sync.WaitGroup
}

// try runs a fault. It returns once every agent that the fault started is done.
func (r *round) try(row row, fault func(*trial)) {
	trial := &trial{round: r, row: row, healed: make(chan struct{})}
	defer trial.agents.Wait()
	defer close(trial.healed)
	fault(trial)
}

// start sets n agents going for each kind of upstream. With a client, their
// first tries go through that.
func (t *trial) start(n int, first *http.Client, fault func(*delivery)) (payments batch) {
	for range n {
		for _, kind := range kinds {
			a := t.newAgent(kind, fault)
			if a.healed = t.healed; first != nil {
				a.first = first
			}
			if t.row.bare {
				a.later = []*http.Client{first}
			}
			payments = append(payments, a.payment)
			t.agents.Go(func() { t.card.enter(t.row, a.payment, a.run(t.t.Context())) })
		}
	}
	return payments
}

type batch []*payment

// await waits until a condition holds for every payment, or its agent has had
// a reply. On a slow machine a call can time out short of the step that it was
// to be caught at; it still counts.
func (t *trial) await(payments batch, what string, holds func(*payment) bool) {
	harness.Eventually(t.t, t.row.fault+": "+what, func() bool {
		return !slices.ContainsFunc(payments, func(p *payment) bool { return !holds(p) && p.told.Load() == 0 })
	})
}

func (t *trial) awaitArrival(payments batch) {
	t.await(payments, "the calls to reach the bank", func(p *payment) bool { return p.arrived.Load() > 0 })
}

func (t *trial) awaitReplies(payments batch) {
	t.await(payments, "the agents' first replies", func(*payment) bool { return false })
}

// victim is a sidecar that a fault is aimed at.
type victim struct {
	*harness.Sidecar
	link  *link
	agent string
}

// newVictim returns a sidecar that has made one call, and so has its lease.
func (t *trial) newVictim() *victim {
	warmUp := t.newAgent(honoursKeys, nil)
	v := &victim{link: newLink(t.t, t.cluster.Addresses(), nil), agent: "victim-" + warmUp.payment.ref}
	v.Sidecar = t.site.Sidecar("--etcd", v.link.endpoints, "--agent", v.agent)
	warmUp.first, warmUp.later = v.Client(), []*http.Client{v.Client()}
	if warmUp.run(t.t.Context()) != toldDone {
		t.t.Errorf("%s: the sidecar did not work before the fault", t.row.fault)
	}
	return v
}

// awaitRecords waits until the ledger has so many of the victim's calls in a status.
func (t *trial) awaitRecords(v *victim, payments batch, status string, n int) {
	var count int
	t.await(payments, "records that are "+status, func(p *payment) bool {
		if p == payments[0] {
			count = len(t.site.Calls("--agent", v.agent, "--status", status))
		}
		return count >= n
	})
}
