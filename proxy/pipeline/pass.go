package pipeline

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/coordstore"
	"github.com/semel-proxy/semel/proxy/upstream"
)

// pass streams a call through unguarded.
func (p *Pipeline) pass(x *exchange) error {
	if x.plan.Writes {
		p.recent.arrive(x.plan, "")
	}
	if x.plan.Task != "" && !x.plan.Observe {
		_ = x.edit(adapters.Edit{Task: x.plan.Task}) // a call that cannot carry baggage goes without
	}
	switch {
	case x.read != nil:
		return p.passRead(x)
	case x.memory != nil && x.plan.Observe:
		return p.passOverheard(x)
	case x.memory != nil:
		return p.passScreened(x)
	}
	if x.write != nil {
		x.write.Passed()
	}
	edit := p.beginEdit(x)
	if edit != nil && x.call.Has(adapters.TraitProcedure) && x.call.Request.State == adapters.Held {
		return p.passEdit(x, edit)
	}
	var inspect func(*http.Response)
	if edit != nil {
		inspect = func(*http.Response) { edit.End(x.r.Context()) }
	} else if watcher, ok := x.call.Codec.(adapters.Watcher); ok {
		inspect = func(response *http.Response) { watcher.Watch(response, p.progress(x)) }
	} else if x.call.Has(adapters.TraitGrant) {
		inspect = func(response *http.Response) { p.noteGrant(x, response) }
	}
	return p.relay(x, inspect)
}

func (p *Pipeline) relay(x *exchange, inspect func(*http.Response)) error {
	if next := inspect; x.listening {
		inspect = func(response *http.Response) {
			if x.heard = overhear(response, x.policy.Limits().Parse); next != nil {
				next(response)
			}
		}
	}
	if err := upstream.Relay(p.transport, x.w, p.load.relay(x), x.call.Request, p.watchURL(x, inspect)); err != nil { //nolint:bodyclose // the relay closes it
		return x.unanswered(err)
	}
	return nil
}

// unanswered returns the refusal for an unguarded call that got no reply.
func (x *exchange) unanswered(err error) error {
	x.failure = err
	if errors.Is(err, adapters.ErrUnsent) || x.r.Method == http.MethodGet || x.r.Method == http.MethodHead {
		return unreachable(err)
	}
	return adapters.Refuse(adapters.UpstreamUnreachable,
		"The upstream gave no reply (%v). It may have received the call, so repeat it only if that is harmless.", err)
}

// undecided deals with a guarded call that could not be decided on.
func (p *Pipeline) undecided(ctx context.Context, x *exchange, err error) error {
	refusal, _ := errors.AsType[*adapters.Refusal](err)
	request := x.call.Request
	tooLarge := refusal != nil && refusal.Code == adapters.TooLarge
	switch {
	case ctx.Err() != nil:
		return err
	case x.plan.PassOnStoreError && errors.Is(err, coordstore.ErrUnavailable):
		p.awaitStore()
		if x.listening = x.passed != nil; x.listening {
			defer func() { x.passed <- p.overheardSettlement(x) }()
		}
	case x.plan.PassOnStoreError && x.plan.FailsOpen() && coordstore.Lasting(err):
	case refusal == nil || !x.plan.FailsOpen():
		return err
	case tooLarge && request.Spool != nil:
		start, _ := request.Open()
		x.r.Body, request.Spool = readCloser{io.MultiReader(start, x.r.Body), x.r.Body}, nil
	case refusal.Code != adapters.StoreUnavailable && x.r.ContentLength <= x.policy.Limits().Request:
		return err
	}
	p.config.Log.Warn("a call passes unguarded", "operation", x.plan.Operation, "error", err)
	return p.pass(x)
}

// awaitStore lets calls that fail open skip the store until it answers again,
// or each would wait for it to time out.
func (p *Pipeline) awaitStore() {
	if !p.storeDown.CompareAndSwap(false, true) {
		return
	}
	go func() {
		defer p.storeDown.Store(false)
		p.store.AwaitAvailable()
	}()
}
