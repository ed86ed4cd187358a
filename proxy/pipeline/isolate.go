package pipeline

import (
	"context"
	"errors"
	"net/http"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/policy"
	"github.com/semel-proxy/semel/proxy/internal/isolation"
	"github.com/semel-proxy/semel/proxy/upstream"
)

// isolate is the session check of a request to a memory host. From here on the
// call is the narrowed one, and its session is known.
func (p *Pipeline) isolate(x *exchange) error {
	if err := p.findAlias(x); err != nil {
		return err
	}
	call, err := x.plan.Confine()
	if refusal, refused := errors.AsType[*adapters.Refusal](err); refused && x.plan.Observe {
		p.wouldHave(x, adapters.Refused, "", refusal.Code)
		return nil
	}
	if call == nil {
		return err
	}
	if !x.plan.Observe {
		if err := x.edit(call.Edit); err != nil {
			return adapters.Refuse(adapters.SessionRequired, "The call was not sent, because its session could not be filled in (%v). Name it yourself.", err)
		}
	}
	caller := x.plan.Caller
	caller.Session = call.Session
	x.memory, x.plan = call, x.policy.Plan(x.call, caller)
	return nil
}

// findAlias plans a call again if its host resolves to a memory service.
func (p *Pipeline) findAlias(x *exchange) error {
	aliased := x.plan.WithMemoryAlias(p.isolation.Resolve)
	if aliased == nil {
		return nil
	}
	x.policy = aliased
	p.plan(x, x.call.Request)
	return p.replanWithBody(x)
}

// screened makes a send, and on a memory host checks the records that the call
// names before it, and those in the reply after it.
func (p *Pipeline) screened(ctx context.Context, x *exchange, send func() *upstream.Sent) *upstream.Sent {
	if x.memory == nil {
		return send()
	}
	ctx = context.WithoutCancel(ctx)
	visit, err := p.isolation.Admit(ctx, x.plan, x.memory, p.lookup(x))
	if err != nil {
		return &upstream.Sent{Outcome: adapters.Failed, Err: withheld{err}}
	}

	x.caller.Whole = true
	sent := send()
	if sent.Answer == nil {
		p.isolation.Review(ctx, visit, sent.Outcome, nil, x.record)
		return sent
	}
	screened := p.isolation.Review(ctx, visit, sent.Outcome, &sent.Answer.Response, x.record)
	if sent.Answer.Response, err = x.applyScreening(sent.Answer.Response, screened); err != nil {
		sent.Err = withheld{err} // and nothing of the reply is stored, so no duplicate is given it
	}
	return sent
}

// screenedReplay returns what a duplicate may see of a stored response. A write
// whose reply cannot be given is left with its status, and so is already done.
func (p *Pipeline) screenedReplay(x *exchange, stored adapters.Response) (adapters.Response, error) {
	if x.memory == nil {
		return stored, nil
	}
	screened, err := p.isolation.Replay(x.r.Context(), x.plan, x.memory, p.lookup(x), stored)
	if err != nil {
		return adapters.Response{}, err
	}
	response, err := x.applyScreening(stored, screened)
	if x.memory.Writes || stored.Partial {
		return response, nil
	}
	return response, err
}

// applyScreening returns a response as its caller may see it. With a refusal,
// that is its status alone.
func (x *exchange) applyScreening(response adapters.Response, screened policy.Screened) (adapters.Response, error) {
	x.leaks += len(screened.Leaked)
	bare := adapters.Response{Result: adapters.Result{OK: response.Result.OK, Status: response.Result.Status}, Partial: true}
	switch {
	case screened.Refusal != nil:
		return bare, screened.Refusal
	case screened.Data == nil:
		return response, nil
	}
	x.rewritten, response.Partial = true, false
	response, err := x.call.Codec.WithData(response, screened.Data)
	if err != nil {
		return bare, cannotRewrite()
	}
	return response, nil
}

func cannotRewrite() *adapters.Refusal {
	return adapters.Refuse(adapters.RouteDenied, "The call was sent, but its reply is withheld, because other sessions' records could not be taken out of it.")
}

func (p *Pipeline) lookup(x *exchange) isolation.Lookup {
	return func(ctx context.Context, ids []string) ([]policy.MemoryRecord, error) { return p.lookUp(ctx, x, ids) }
}

// lookUp asks a memory service for records, with the caller's credentials.
// After an error, it returns those that it had found by then.
func (p *Pipeline) lookUp(ctx context.Context, x *exchange, ids []string) (records []policy.MemoryRecord, err error) {
	ctx, cancel := context.WithTimeout(ctx, x.plan.Timeout)
	defer cancel()
	protocol, drafts, err := x.memory.Lookups(ids, ReadSecret)
	if err != nil {
		return nil, err
	}
	for _, draft := range drafts {
		draft.Like = x.call
		call, done, err := p.compose(ctx, x.policy, protocol, draft)
		if err != nil {
			return records, err
		}
		sent := upstream.Send(ctx, p.transport, call, adapters.NewCaller(nil), upstream.Rules{OnlyReads: true})
		sent.Close()
		if done(); sent.Answer == nil {
			return records, sent.Err
		}
		found, err := x.memory.Found(call, sent.Answer.Result)
		if err != nil {
			return records, err
		}
		records = append(records, found...)
	}
	return records, nil
}

// passScreened sends an unguarded memory call, and holds its reply until that
// has been screened. A write goes on if its caller hangs up, to be indexed.
func (p *Pipeline) passScreened(x *exchange) error {
	ctx := x.r.Context()
	if x.memory.Writes {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, x.plan.Timeout)
	x.later(cancel)
	sent := p.screened(ctx, x, func() *upstream.Sent {
		return upstream.Send(ctx, p.transport, x.call, x.caller, upstream.Rules{OnlyReads: !x.memory.Writes})
	})
	x.later(sent.Close)
	if _, refused := errors.AsType[withheld](sent.Err); !refused && sent.Answer == nil {
		return x.unanswered(sent.Err)
	}
	return p.reply(x, sent)
}

// passOverheard relays an observed memory read, and notes the leaks in its reply.
func (p *Pipeline) passOverheard(x *exchange) error {
	var reply *overheard
	err := p.relay(x, func(response *http.Response) { reply = overhear(response, x.policy.Limits().Parse) })
	if reply != nil {
		if answer, err := reply.answer(x.call.Codec); err == nil {
			p.isolation.NoteLeaks(x.plan, x.memory.Screen(answer.Response, nil).Leaked)
		}
	}
	return err
}
