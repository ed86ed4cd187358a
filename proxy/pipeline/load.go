package pipeline

import (
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/budget"
	"github.com/semel-proxy/semel/policy"
	"github.com/semel-proxy/semel/proxy/upstream"
)

const (
	// weightOfCall is what any request holds, in stacks and buffers on both sides.
	weightOfCall = 64 << 10
	// weightOfField is what a header takes besides its text, in all its copies.
	weightOfField = 512
	// alwaysForHeads is how much of the two is never refused, so that calls which
	// only stream go on when bodies have spent the budget.
	alwaysForHeads = 128 << 20
	// wideRelays is how many replies at once may stream with HTTP/2's full window.
	wideRelays = 8
)

// load is the requests that are under way.
type load struct {
	guarded, heads, relays atomic.Int64
	memory                 budget.Budget
}

// lease returns a request with a new lease in its context, which the caller must release.
func (l *load) lease(r *http.Request, current *policy.Policy) (*http.Request, *budget.Lease) {
	lease := l.memory.Lease(current.Limits().Memory, budget.From(r.Context()))
	return r.WithContext(budget.NewContext(r.Context(), lease)), lease
}

// enter counts a request's head in until its reply is over.
func (l *load) enter(x *exchange) error {
	weight := weightOfHead(x.r)
	x.later(func() { l.heads.Add(-weight) })
	if l.heads.Add(weight) > alwaysForHeads {
		return x.lease().Take(weight)
	}
	return x.lease().Count(weight)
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
	if x.call.Request.URL.Scheme == "https" { // and so may be HTTP/2
		if err := x.lease().Take(upstream.Window); err != nil {
			return adapters.OutOfMemory(err)
		}
	}
	return nil
}

// relay counts in a call that streams, and returns the request to send it with.
func (l *load) relay(x *exchange) *http.Request {
	if x.call.Request.URL.Scheme != "https" {
		return x.r
	}
	x.later(func() { l.relays.Add(-1) })
	if l.relays.Add(1) <= wideRelays {
		return x.r
	}
	return x.r.WithContext(upstream.Narrow(x.r.Context()))
}

// lease returns the memory that the exchange holds.
func (x *exchange) lease() *budget.Lease { return budget.From(x.r.Context()) }

// trim gives back the memory for the work on a reply that only remains to be stored
// and delivered. It reports false if the budget is spent even so.
func (x *exchange) trim(response adapters.Response) bool {
	return x.lease().Trim(x.routed + (adapters.Copies+1)*sizeOf(response))
}

func sizeOf(response adapters.Response) int64 {
	size := len(response.Result.Data) + len(response.Result.Text)
	if response.Reply != nil {
		size = max(size, len(response.Reply.Body))
	}
	return int64(size)
}

// affordable returns what the store may be given of a response. It holds that for
// as long as it is away, so with the budget spent it gets only the status.
func (x *exchange) affordable(response *adapters.Response) *adapters.Response {
	if response == nil || sizeOf(*response) <= adapters.Slight || x.trim(*response) {
		return response
	}
	x.lease().Trim(x.routed + sizeOf(*response))
	return &adapters.Response{Result: adapters.Result{OK: response.Result.OK, Status: response.Result.Status}, Partial: true}
}
