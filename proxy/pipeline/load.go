package pipeline

import (
	"sync/atomic"

	"github.com/semel-proxy/semel/adapters"
)

// load is the guarded calls that are under way.
type load struct {
	calls, bytes atomic.Int64
}

// admit counts a call in until its reply is over. Past a limit it refuses at
// once, so that overload never becomes a queue. A call alone is always let in.
func (l *load) admit(x *exchange) error {
	limits, size := x.policy.Limits(), int64(len(x.call.Request.Body))
	calls, bytes := l.calls.Add(1), l.bytes.Add(size)
	x.later(func() {
		l.calls.Add(-1)
		l.bytes.Add(-size)
	})
	if calls > int64(limits.Calls) || calls > 1 && bytes > limits.Memory {
		return adapters.Refuse(adapters.StoreUnavailable,
			"The call was not sent, because Semel has too many calls under way. It is safe to try again shortly.")
	}
	return nil
}
