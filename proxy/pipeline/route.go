package pipeline

import (
	"bytes"
	"context"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/budget"
	"github.com/semel-proxy/semel/adapters/jsondoc"
	"github.com/semel-proxy/semel/policy"
)

// route decodes the request and finds its plan. It reads the body only if the
// head leaves the plan open, so that all else streams.
func (p *Pipeline) route(x *exchange) error {
	defer func() { x.routed = x.lease().Held() }()
	head := adapters.Request{
		Method: x.r.Method, URL: x.r.URL, Host: x.r.Host, Header: x.r.Header,
		HTTP2: x.r.ProtoMajor == 2, Limits: parseLimits(x.r.Context(), x.policy), State: adapters.Unread,
	}
	if x.r.ContentLength == 0 {
		head.State = adapters.Held
	}
	p.plan(x, &head)
	if err := p.load.enter(x); err != nil {
		return adapters.OutOfMemory(err) // even a stream takes some
	}
	if !x.plan.NeedsBody {
		return nil
	}
	if streamer, ok := x.call.Codec.(adapters.Streamer); ok {
		var stream bool
		if x.r.Body, stream = streamer.Probe(x.r.Body); stream {
			x.plan.Effect = policy.None // its end may depend on the reply
			return nil
		}
	}
	return p.replanWithBody(x)
}

// replanWithBody plans again with the body at hand, if it is not yet.
func (p *Pipeline) replanWithBody(x *exchange) error {
	if x.call.Request.State != adapters.Unread {
		return nil
	}
	lease := x.lease()
	if err := lease.Short(); err != nil {
		return p.withoutBody(x, err)
	}
	request, err := holdBody(x.r, x.call.Request)
	if err != nil {
		return err
	}
	held := lease.Held()
	plain, _ := request.Plain()
	_ = lease.Work(jsondoc.Expansion*int64(len(plain)), func() { p.planHeld(x, request) }) // the lease remembers
	if err := lease.Short(); err != nil {
		lease.Give(lease.Held() - held)
		if request.State == adapters.Held {
			x.r.Body = readCloser{bytes.NewReader(request.Body), x.r.Body}
		}
		return p.withoutBody(x, err)
	}
	return nil
}

// planHeld gives a plan that selects from the body all of its tree.
func (p *Pipeline) planHeld(x *exchange, request *adapters.Request) {
	if p.plan(x, request); !x.plan.SelectsFromBody() || x.lease().Short() != nil {
		return
	}
	if unpacked, anew := x.call.Request.Unpacked(); anew {
		p.plan(x, unpacked)
	}
}

// withoutBody deals with a call that there is no memory to read. It cannot be
// guarded by its bytes, as a longer one is, since its duplicates would not be.
func (p *Pipeline) withoutBody(x *exchange, cause error) error {
	p.plan(x, unheld(x.call.Request))
	if !x.plan.MayGoUnread() {
		discardBody(x.r)
		return adapters.OutOfMemory(cause)
	}
	if x.plan.Effect != policy.None {
		p.config.Log.Warn("a call passes unguarded", "operation", x.plan.Operation, "error", cause)
		x.plan.Effect = policy.None
	}
	return nil
}

func (p *Pipeline) plan(x *exchange, request *adapters.Request) {
	x.call = p.decode(request)
	x.plan = x.policy.Plan(x.call, p.config.Caller)
}

func (p *Pipeline) decode(request *adapters.Request) (call *adapters.Call) {
	for _, adapter := range p.config.Adapters {
		if call = adapter.Decode(request); call != nil {
			break
		}
	}
	return call
}

func parseLimits(ctx context.Context, current *policy.Policy) adapters.Limits {
	limits := current.Limits()
	return adapters.Limits{Parse: limits.Parse, Depth: limits.Depth, Lease: budget.From(ctx)}
}
