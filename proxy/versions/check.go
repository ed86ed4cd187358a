package versions

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/coordstore"
	"github.com/semel-proxy/semel/policy"
)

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
		w.spend()
		return ruling, ruling.Refusal
	}
	return ruling, nil
}

// reread tries again where the fault may pass.
func (w *Write) reread(ctx context.Context) (policy.Document, error) {
	ctx, cancel := context.WithTimeout(ctx, rereadTimeout)
	defer cancel()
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

// overtakenBy reports whether another write made a version since the base was
// read. Clocks decide where the look-up failed, or came after that write.
func (w *Write) overtakenBy(version coordstore.Version) bool {
	if w.base == nil || version.Last.Call == w.base.ID {
		return false
	}
	seen := w.glance().Version
	return seen != 0 && version.Revision > seen || version.Last.At.After(w.base.At)
}
