package versions

import (
	"context"
	"crypto/rand"
	"net/http"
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
}

func (w *Write) lower(standing policy.Standing) {
	w.update(func(base *coordstore.Base) *coordstore.Base {
		if w.kin(base) {
			return lowered(base, standing)
		}
		return base
	})
}

// moveBase runs while the document is still held. The answer may be nil.
func (w *Write) moveBase(ctx context.Context, call string, outcome adapters.Outcome, merged bool, answer *adapters.Answer) {
	// A reply that only seems to fail may be a document with "ok": false in it.
	turnedDown := outcome == adapters.Failed && (answer == nil || answer.Result.Status >= http.StatusMultipleChoices || answer.Result.Error != "")
	switch {
	case turnedDown || w.reading == nil:
	case merged:
		w.lower(policy.Spent)
	case outcome != adapters.Succeeded || !w.advance(ctx, call, answer):
		w.lower(policy.Doubtful)
	}
}

// advance makes the document as the write left it the base. It is read rather
// than worked out, because a server adds to what it is sent.
func (w *Write) advance(ctx context.Context, call string, answer *adapters.Answer) bool {
	began := time.Now()
	document, err := w.reread(ctx)
	if err != nil || bypassed(answer, document) {
		return false
	}
	next := &coordstore.Base{Base: policy.Base{Document: document}, Reading: w.reading, At: began, ID: call, Write: w.digest, From: w.from}
	if w.base != nil {
		next.Read = w.base.Read
	}
	w.replace(next)
	return true
}

func (w *Write) replace(next *coordstore.Base) {
	w.update(func(base *coordstore.Base) *coordstore.Base {
		if w.kin(base) {
			return next
		}
		return base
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
func (w *Write) Passed() { w.lower(policy.Doubtful) }

// Observed counts a write that succeeded with no check, and calls stale, on
// another goroutine, if another reader's write had come since its base.
func (w *Write) Observed(stale func(coordstore.Conflict)) {
	by := coordstore.Writer{Agent: w.plan.Agent, Session: w.plan.Session, At: time.Now().UTC()}
	if w.base != nil {
		next := *w.base
		next.ID, next.Write, next.From = rand.Text(), w.digest, w.from
		w.replace(&next)
	}
	w.store.ObserveWrite(w.at.Key, by, w.names(), func(prior coordstore.Version) {
		if own := prior.Last.Agent == by.Agent && prior.Last.Session == by.Session; !own && w.overtakenBy(prior) {
			stale(w.conflict(prior, nil))
		}
	})
}
