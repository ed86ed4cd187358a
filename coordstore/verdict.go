package coordstore

import (
	"time"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/policy"
)

// maxSkew is the most that is added to a window for clocks that disagree.
const maxSkew = 2 * time.Second

// Action is what a caller is to do about its call.
type Action int

// The answers to a claim.
const (
	// Execute means that the call is new, and now this caller's to send.
	Execute Action = iota
	// Replay means that an equal call has succeeded.
	Replay
	// Wait means that an equal call is still running.
	Wait
	// Doubt means that the outcome of an equal call is unknown.
	Doubt
	// Taken means that another agent holds the exclusive operation.
	Taken
	// Holding means that this agent holds it, and now asks for something else.
	Holding
	// Reused means that a trusted key came with other content before.
	Reused
)

// Verdict is the ledger's answer to a claim.
type Verdict struct {
	Action Action
	// Record is the new record for Execute, and otherwise the earlier one.
	Record *Record
	// Attempt is set for Execute.
	Attempt *Attempt
	// Response is set for Replay.
	Response adapters.Response
}

// decide says what an earlier execution means for a call with the same
// fingerprint. The call is given as the record that it would have.
func decide(prior, call *Record) Action {
	if prior == nil || !prior.answers(call) {
		return Execute
	}
	exclusive := prior.Effect == policy.Exclusive
	switch {
	case !exclusive && prior.Content != call.Content:
		return Reused
	case prior.Status == Running:
		return Wait
	case exclusive && prior.Agent != call.Agent:
		return Taken
	case prior.Status == Unknown:
		return Doubt
	case prior.Content != call.Content:
		return Holding
	default:
		return Replay
	}
}

// answers reports whether the record stands in the way of an equal call.
func (r *Record) answers(call *Record) bool {
	switch {
	case r.Released || r.Status == Failed:
		return false
	case r.Status == Running:
		return true
	case call.Undoes != "" && call.Undoes != r.Undoes:
		return false // the same words, about a later execution
	case r.Effect == policy.Inflight:
		overlapped := call.CreatedAt.Before(r.SettledAt) // one agent, so one clock
		return r.Status == Succeeded && (overlapped || r.Undelivered && !r.expired(call.CreatedAt))
	case r.Status == Unknown && r.Declared:
		return true
	default:
		return !r.expired(call.CreatedAt)
	}
}

func (r *Record) expired(now time.Time) bool {
	return !r.ExpiresAt.IsZero() && now.After(r.ExpiresAt.Add(min(r.Window/10, maxSkew)))
}

// KeyHonoured reports whether a send that starts now would be recognised by
// the upstream as this execution. A tenth of the key's life is kept in hand
// for the send itself and for the upstream's clock.
func (r *Record) KeyHonoured(now time.Time) bool {
	return r.Key != "" && r.KeyTTL > 0 && now.Before(r.CreatedAt.Add(r.KeyTTL-r.KeyTTL/10))
}
