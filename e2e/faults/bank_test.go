//go:build faults && linux

package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// The kinds of upstream. Each is a path of the one bank.
const (
	honoursKeys = "keys"
	readsBack   = "read-back"
	offersNone  = "nothing"
	undeclared  = "undeclared" // it offers nothing, and has no route
)

var kinds = []string{honoursKeys, readsBack, offersNone, undeclared}

// mayStayUnknown reports whether nothing but an operator can settle a kind's unknown calls.
func mayStayUnknown(kind string) bool { return kind == offersNone || kind == undeclared }

// bank is an upstream with a ledger of real effects.
type bank struct {
	url string

	mu       sync.Mutex
	payments map[string]*payment // by reference
	keys     map[string]string   // the reply, or "" while the first request is at work
}

// payment is one thing that an agent means to do once.
type payment struct {
	ref, kind string
	// fault handles the first request in place of a plain commit and reply.
	fault func(*delivery)

	arrived, effects atomic.Int32
	handling         atomic.Int32 // requests that the bank is still at work on
	told             atomic.Int32 // replies that its agent has had, of any kind
	hangUp           atomic.Pointer[context.CancelFunc]
}

// delivery is one request for a payment.
type delivery struct {
	http.ResponseWriter
	request *http.Request
	payment *payment
	bank    *bank
	key     string
	reused  bool // its connection has carried a request before
}

type requestCount struct{}

func newBank(t *testing.T) *bank {
	b := &bank{payments: map[string]*payment{}, keys: map[string]string{}}
	server := httptest.NewUnstartedServer(b)
	server.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		return context.WithValue(ctx, requestCount{}, new(atomic.Int32))
	}
	server.Start()
	t.Cleanup(func() { server.Config.Close() })
	b.url = server.URL
	return b
}

func (b *bank) expect(p *payment) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.payments[p.ref] = p
}

func (b *bank) find(ref string) *payment {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.payments[ref]
}

func (b *bank) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reused := r.Context().Value(requestCount{}).(*atomic.Int32).Add(1) > 1
	w.Header().Set("Content-Type", "application/json")
	if r.Method == http.MethodGet {
		var found []string
		if p := b.find(r.URL.Query().Get("ref")); p != nil && p.kind == readsBack && p.effects.Load() > 0 {
			found = append(found, p.receipt())
		}
		fmt.Fprintf(w, "[%s]", strings.Join(found, ","))
		return
	}
	var order struct{ Ref string }
	if err := json.NewDecoder(r.Body).Decode(&order); err != nil || b.find(order.Ref) == nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	d := &delivery{ResponseWriter: w, request: r, payment: b.find(order.Ref), bank: b, reused: reused}
	d.payment.handling.Add(1)
	defer d.payment.handling.Add(-1)
	if d.payment.kind == honoursKeys {
		d.key = r.Header.Get("Idempotency-Key")
	}
	if d.answerFromKey() {
		return
	}
	defer d.freeUnusedKey()
	if d.payment.arrived.Add(1) == 1 && d.payment.fault != nil {
		d.payment.fault(d)
		return
	}
	d.commit()
	d.reply()
}

// answerFromKey answers a request whose key is known, and otherwise takes the key.
func (d *delivery) answerFromKey() bool {
	if d.key == "" {
		return false
	}
	d.bank.mu.Lock()
	reply, known := d.bank.keys[d.key]
	d.bank.keys[d.key] = reply
	d.bank.mu.Unlock()
	switch {
	case known && reply == "":
		d.WriteHeader(http.StatusConflict)
	case known:
		fmt.Fprint(d, reply)
	}
	return known
}

func (d *delivery) freeUnusedKey() {
	d.bank.mu.Lock()
	defer d.bank.mu.Unlock()
	if d.bank.keys[d.key] == "" {
		delete(d.bank.keys, d.key)
	}
}

func (d *delivery) commit() {
	d.bank.mu.Lock()
	defer d.bank.mu.Unlock()
	d.payment.effects.Add(1)
	if d.key != "" {
		d.bank.keys[d.key] = d.payment.receipt()
	}
}

func (d *delivery) reply() { fmt.Fprint(d, d.payment.receipt()) }

// outlast returns once the sender has given up.
func (d *delivery) outlast() { <-d.request.Context().Done() }

func (p *payment) receipt() string { return fmt.Sprintf(`{"ref":%q,"paid":true}`, p.ref) }
