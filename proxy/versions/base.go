package versions

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/coordstore"
	"github.com/semel-proxy/semel/policy"
)

// This file is what a write does to its writer's base.

// kin reports whether a base is the write's own, or was moved on from it by the
// same reader's writes. One from a later read is not for this write to touch.
func (w *Write) kin(base *coordstore.Base) bool {
	if w.base == nil {
		return base == nil || base.Read == ""
	}
	return base != nil && base.Read == w.base.Read
}

// catchUp takes in what the reader's own writes did while this one waited, so
// that a reader never conflicts with itself.
func (w *Write) catchUp() {
	if latest := w.bases.Get(w.reader); w.kin(latest) {
		w.base = latest
	}
	if w.glance().Unsettled {
		w.base = lowered(w.base, policy.Doubtful)
	}
}

func (w *Write) glance() coordstore.Glance {
	if w.base == nil || w.base.Glance == nil {
		return coordstore.Glance{}
	}
	return w.base.Glance()
}

// spend is for a write that was refused.
func (w *Write) spend() {
	w.update(func(base *coordstore.Base) *coordstore.Base {
		if w.kin(base) {
			return lowered(base, policy.Spent)
		}
		return base
	})
}

// moveBase is for a write that may have landed, while the document is still held.
func (w *Write) moveBase(ctx context.Context, attempt *coordstore.Attempt, outcome adapters.Outcome, merged bool, answer *adapters.Answer) {
	standing := policy.Doubtful
	var left *coordstore.Base
	if merged {
		standing = policy.Spent
	} else if outcome == adapters.Succeeded && w.reading != nil {
		left = w.readBack(ctx, attempt, answer)
	}
	w.move(attempt.Record().ID, left, standing)
}

// readBack returns the document as the write left it, or nil if that is not
// known. It is read rather than worked out, because a server adds to what it is sent.
func (w *Write) readBack(ctx context.Context, attempt *coordstore.Attempt, answer *adapters.Answer) *coordstore.Base {
	began := time.Now()
	document, err := w.reread(ctx)
	if err != nil || bypassed(answer, document) {
		return nil
	}
	// A process that was given up for dead may have read the next writer's work.
	ctx, cancel := context.WithTimeout(ctx, confirmWait)
	defer cancel()
	if attempt.Confirm(ctx) != nil {
		return nil
	}
	left := &coordstore.Base{Base: policy.Base{Document: document}, Reading: w.reading, At: began}
	if w.base != nil {
		left.Read = w.base.Read
	}
	return left
}

// move makes left the reader's base. If that is nil, the old one stays with a
// lower standing. Either way only a retry of this write is identified as it was.
func (w *Write) move(id string, left *coordstore.Base, standing policy.Standing) {
	w.update(func(base *coordstore.Base) *coordstore.Base {
		if !w.kin(base) {
			// A reader that looked during its own write may have missed it, and make it again.
			return lowered(base, policy.Doubtful)
		}
		next := cmp.Or(left, lowered(base, standing))
		if next != nil {
			next.ID, next.Write, next.From = id, w.digest, w.from
		}
		return next
	})
}

// bypassed reports whether ETags show that someone wrote just after the write.
func bypassed(answer *adapters.Answer, after policy.Document) bool {
	if answer.Reply == nil || after.ETag == "" {
		return false
	}
	left := answer.Reply.Header.Get("Etag")
	encoded := answer.Reply.Header["Vary"] != nil // its tag may be that of a compressed form
	return len(left) > 0 && left[0] == '"' && left != after.ETag && !encoded
}

// Passed says that the write went upstream with no check.
func (w *Write) Passed() { w.move(rand.Text(), nil, policy.Doubtful) }

// Observed counts a write that succeeded with no check, and calls stale, on
// another goroutine, if another reader's write had come since its base.
func (w *Write) Observed(stale func(coordstore.Conflict)) {
	by := coordstore.Writer{Agent: w.plan.Agent, Session: w.plan.Session, At: time.Now().UTC()}
	w.move(rand.Text(), nil, policy.Spent)
	w.store.ObserveWrite(w.at.Key, by, w.names(), func(prior coordstore.Version) {
		if own := prior.Last.Agent == by.Agent && prior.Last.Session == by.Session; !own && w.overtakenBy(prior) {
			stale(w.conflict(prior, nil))
		}
	})
}
