package pipeline

import (
	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/policy"
)

// route decodes the request and finds its plan. It reads the body only if the
// head leaves the plan open, so that all else streams.
func (p *Pipeline) route(x *exchange) error {
	head := adapters.Request{
		Method: x.r.Method, URL: x.r.URL, Host: x.r.Host, Header: x.r.Header,
		HTTP2: x.r.ProtoMajor == 2, Limits: parseLimits(x.policy), State: adapters.Unread,
	}
	if x.r.ContentLength == 0 {
		head.State = adapters.Held
	}
	p.plan(x, &head)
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
	request, err := holdBody(x.r, x.call.Request)
	if err == nil {
		p.plan(x, request)
	}
	return err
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

func parseLimits(current *policy.Policy) adapters.Limits {
	limits := current.Limits()
	return adapters.Limits{Parse: limits.Parse, Depth: limits.Depth}
}
