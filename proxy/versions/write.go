package versions

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/coordstore"
	"github.com/semel-proxy/semel/policy"
	"github.com/semel-proxy/semel/proxy/upstream"
)

const (
	// maxRounds bounds the tries of a write that writers outside Semel keep
	// overtaking, and maxRereads those of a read that fails.
	maxRounds  = 8
	maxRereads = 3
	minBackoff = 10 * time.Millisecond
	// endWait is how long a reply is held for the end of its turn to commit.
	endWait = time.Second
)

// Send makes the ruling's change to a write and sends it, before the deadline.
// An error means that nothing was sent.
type Send func(ruling policy.Ruling, deadline time.Time) (*upstream.Sent, error)

// Write is a caller's write of a document. It belongs to one goroutine.
type Write struct {
	visit
	// Conflict is set once the write has been found stale.
	Conflict coordstore.Conflict

	digest  string
	base    *coordstore.Base // nil if the writer has none
	from    string           // the ID of the base that identifies the write
	reading *policy.Reading
}

// Write begins a write. The error is an [*adapters.Refusal].
func (g *Guard) Write(plan *policy.Plan, memory int64) (*Write, error) {
	v, err := g.visit(plan, memory)
	if err != nil {
		return nil, err
	}
	w := &Write{visit: v, digest: plan.Access.Digest(g.store.FingerprintKey()), base: g.bases.Get(v.reader)}
	if w.base != nil {
		if w.from = w.base.ID; w.base.Write == w.digest {
			w.from = w.base.From // a retry, whose first try has moved the base
		}
	}
	return w, nil
}

// Identify returns what the ledger knows the write by.
func (w *Write) Identify() (policy.Identity, error) {
	return w.plan.Access.Identify(w.store.FingerprintKey(), w.from)
}

// Do waits for the write's turn, checks it, and has it sent. An error means that
// it had no effect. A caller that hangs up, which ends ctx, leaves the line; once
// its turn has come the write goes on.
func (w *Write) Do(ctx context.Context, attempt *coordstore.Attempt, send Send) (*upstream.Sent, error) {
	turn, err := attempt.AwaitTurn(ctx, &coordstore.Want{
		Key: w.at.Key, Document: w.names(), OnWait: adapters.TraceOf(ctx).Waiting,
		Until: attempt.Record().CreatedAt.Add(w.plan.Wait), Timeout: w.plan.Timeout, SettlesIn: w.plan.Access.SettlesIn,
	})
	if errors.Is(err, coordstore.ErrNoTurn) {
		return nil, adapters.Refuse(adapters.InProgress,
			"The write was not sent: another write to this %s is still under way, or may yet take effect. Send it again later.",
			w.plan.Access.Resource)
	} else if err != nil {
		return nil, err
	}

	outcome, merged := adapters.Unknown, false // should anything below panic
	defer func() {
		select {
		case <-turn.End(outcome, merged):
		case <-time.After(endWait):
		}
	}()
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), turn.Deadline())
	defer cancel()

	w.catchUp()
	sent, ruling, err := w.rounds(ctx, turn, send)
	if err != nil {
		outcome = adapters.Failed
		return nil, err
	}
	if outcome, merged = sent.Outcome, ruling.Merged; sent.Answer != nil && sent.Answer.Result.Status == http.StatusAccepted {
		outcome = adapters.Pending
	}
	w.moveBase(ctx, attempt.Record().ID, outcome, merged, sent.Answer)
	return sent, nil
}

// rounds checks and sends the write, and does so again if the upstream turns it
// down on the condition that was added to it.
func (w *Write) rounds(ctx context.Context, turn *coordstore.Turn, send Send) (*upstream.Sent, policy.Ruling, error) {
	for round := range maxRounds {
		if round > 0 && !backOff(ctx, round) {
			break
		}
		ruling, err := w.check(ctx, turn.Prior)
		if err != nil {
			return nil, ruling, err
		}
		sent, err := send(ruling, turn.Deadline())
		overtaken := err == nil && ruling.Edit.Header != nil && sent.Outcome == adapters.Failed &&
			sent.Answer != nil && sent.Answer.Result.Status == http.StatusPreconditionFailed
		if !overtaken {
			return sent, ruling, err
		}
	}
	return nil, policy.Ruling{}, adapters.Refuse(adapters.InProgress,
		"The write had no effect: this %s changed each time just before it arrived. Send it again later.", w.plan.Access.Resource)
}

// check reads the document again, and rules on the write.
func (w *Write) check(ctx context.Context, prior coordstore.Version) (policy.Ruling, error) {
	access := w.plan.Access
	var base *policy.Base
	if w.base != nil {
		base, w.reading = &w.base.Base, w.base.Reading
	}
	if !access.Checks(base) {
		return policy.Ruling{}, nil
	}
	if w.reading = access.Rereading(w.reading); w.reading == nil {
		w.Conflict = w.conflict(prior, nil)
		return policy.Ruling{}, access.Unread(nil)
	}
	current, err := w.reread(ctx)
	if err != nil {
		return policy.Ruling{}, w.unchecked(err)
	}

	ruling := access.Reconcile(base, current, w.reading)
	if w.Conflict = (coordstore.Conflict{}); ruling.Merged || ruling.Refusal != nil {
		w.Conflict = w.conflict(prior, ruling.Changed)
	}
	if ruling.Refusal != nil {
		w.lower(policy.Spent)
		return ruling, ruling.Refusal
	}
	return ruling, nil
}

// reread tries again where the fault may pass.
func (w *Write) reread(ctx context.Context) (policy.Document, error) {
	for try := 1; ; try++ {
		document, err := w.fetch(ctx, w.reading)
		answer, answered := errors.AsType[unreadable](err)
		lasting := answered && answer.Result.Status < http.StatusInternalServerError && answer.Result.Status != http.StatusTooManyRequests
		if err == nil || lasting || try == maxRereads || !backOff(ctx, try+2) {
			return document, err
		}
	}
}

// unchecked refuses a write whose document could not be read.
func (w *Write) unchecked(cause error) *adapters.Refusal {
	resource := w.plan.Access.Resource
	answer, answered := errors.AsType[unreadable](cause)
	if answered && answer.Partial {
		return adapters.Refuse(adapters.TooLarge,
			"The write was not sent: this %s is too large to check for other writers' changes. Tell the user.", resource)
	}
	refusal := adapters.Refuse(adapters.UpstreamUnreachable,
		"The write was not sent: this %s could not be read to check for other writers' changes (%v). It is safe to try again.", resource, cause)
	if answered && answer.Result.Status == http.StatusUnauthorized {
		refusal.Status = http.StatusUnauthorized // on which a client renews its token
	}
	return refusal
}

func (w *Write) names() coordstore.Version {
	return coordstore.Version{Resource: w.plan.Access.Resource, ID: w.at.ID, Host: w.at.Host}
}

func (w *Write) conflict(prior coordstore.Version, changed []string) coordstore.Conflict {
	const named = 20
	conflict := coordstore.Conflict{
		Resource: w.plan.Access.Resource, ID: w.at.ID, Changed: strings.Join(changed[:min(len(changed), named)], ", "),
	}
	if w.overtakenBy(prior) {
		conflict.OvertakenBy = prior.Last
	}
	return conflict
}

// overtakenBy reports whether a version is newer than the write's base. Clocks
// decide only for a base that has no version.
func (w *Write) overtakenBy(version coordstore.Version) bool {
	switch {
	case w.base == nil:
		return false
	case w.base.Version != 0:
		return version.Revision > w.base.Version
	default:
		return version.Last.At.After(w.base.At) && version.Last.Call != w.base.ID
	}
}

// backOff sleeps for a random part of a time that doubles with each try, and
// reports whether ctx outlasted it.
func backOff(ctx context.Context, try int) bool {
	most := minBackoff << try
	select {
	case <-ctx.Done():
		return false
	case <-time.After(most/4 + rand.N(most*3/4)):
		return true
	}
}
