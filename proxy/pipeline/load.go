package pipeline

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/budget"
	"github.com/semel-proxy/semel/policy"
)

const (
	// weightOfCall is what any request holds, in stacks and buffers on both sides.
	weightOfCall = 64 << 10
	// weightOfField is what a header takes besides its text, in all its copies.
	weightOfField = 512
	// alwaysForHeads is how much of the two is never refused, so that calls which
	// only stream go on when bodies have spent the budget.
	alwaysForHeads = 128 << 20
)

// load is the requests that are under way.
type load struct {
	guarded, heads atomic.Int64
	memory         budget.Budget
}

// lease returns a lease for work under a policy, which the caller must release.
func (l *load) lease(ctx context.Context, current *policy.Policy) *budget.Lease {
	return l.memory.Lease(current.Limits().Memory, budget.From(ctx))
}

// enter counts a request in until its reply is over, and returns its lease.
func (l *load) enter(x *exchange) *budget.Lease {
	lease, weight := l.lease(x.r.Context(), x.policy), weightOfHead(x.r)
	room := lease.Count
	if l.heads.Add(weight) > alwaysForHeads {
		room = lease.Take
	}
	_ = room(weight) // the lease remembers
	x.later(func() {
		l.heads.Add(-weight)
		lease.Release()
	})
	return lease
}

func weightOfHead(r *http.Request) int64 {
	weight := weightOfCall + 2*adapters.Copies*(len(r.URL.Path)+len(r.URL.RawQuery)) + weightOfField*strings.Count(r.URL.RawQuery, "&")
	for name, values := range r.Header {
		for _, value := range values {
			weight += weightOfField + 2*adapters.Copies*(len(name)+len(value))
		}
	}
	return int64(weight)
}

// admit counts a guarded call in until its reply is over. Past a limit it refuses
// at once, so that overload never becomes a queue.
func (l *load) admit(x *exchange) error {
	x.later(func() { l.guarded.Add(-1) })
	if l.guarded.Add(1) > int64(x.policy.Limits().Calls) {
		return adapters.Refuse(adapters.StoreUnavailable,
			"The call was not sent, because Semel has too many calls under way. It is safe to try again shortly.")
	}
	return nil
}

// lease returns the memory that the exchange holds.
func (x *exchange) lease() *budget.Lease { return x.call.Request.Limits.Lease }
