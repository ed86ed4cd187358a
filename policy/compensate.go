package policy

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/policy/internal/decode"
)

// taskSettings are the limits on global tasks.
type taskSettings struct {
	// An open task with no new call for this long is completed. The default is 7d.
	Idle *period `yaml:"idle"`
	// A task that is still open this long after its first call is aborted. The default is never.
	Deadline *period `yaml:"deadline"`
}

// TaskLimits say when a task that nobody closes is closed.
type TaskLimits struct {
	Idle     time.Duration
	Deadline time.Duration // 0 is none
}

// TaskLimits returns the limits for tasks that begin under this policy.
func (p *Policy) TaskLimits() TaskLimits {
	return TaskLimits{Idle: p.config.Tasks.Idle.or(7 * day), Deadline: p.config.Tasks.Deadline.or(0)}
}

// compensateRule is the call that makes up for a route's.
type compensateRule struct {
	decode.Source `yaml:"-"`
	ownCall
}

// Validate implements [decode.Validator].
func (c *compensateRule) Validate() error {
	return c.compile(c.Source, http.MethodPost, inPath, inQuery, inHeaders, inBody, inResult)
}

func (c *compensateRule) call() *ownCall {
	if c == nil {
		return nil
	}
	return &c.ownCall
}

// Compensable reports whether aborting the call's task would compensate it.
func (p *Plan) Compensable() bool { return p.route.Compensate != nil && p.Task != "" && !p.Observe }

// CompensationParameters returns what to keep for the call's compensation, or
// nil if it has none. The result may be nil.
func (p *Plan) CompensationParameters(result *adapters.Result) *Parameters {
	if !p.Compensable() {
		return nil
	}
	params := p.parameters(p.route.Compensate.call(), result)
	params.URL = p.redactURL().String() // a webhook's path is a credential too
	return params
}

// Compensation is the call that makes up for one execution.
type Compensation struct {
	Protocol string
	// Operation names the call, and holds no value of the execution's.
	Operation string

	call   *ownCall
	params *Parameters
}

// Compensation returns this policy's compensation for an execution, or nil. A
// route of the same name counts only if it is for the execution's host, or names
// an origin, so that its credentials go nowhere else.
func (p *Policy) Compensation(params *Parameters) *Compensation {
	target, err := url.Parse(params.URL)
	if err != nil {
		return nil
	}
	// The Host header is left out: it is the caller's word, and not where bytes go.
	earlier := &adapters.Call{Host: target.Host, Request: &adapters.Request{URL: target}}
	for _, r := range p.config.Routes {
		if r.Name != params.Route || r.Compensate == nil {
			continue
		}
		call := r.Compensate.call()
		if call.origin != nil || len(r.Match.Host) == 0 || onHost(r.Match.Host, earlier) {
			return &Compensation{Protocol: call.Protocol, Operation: call.String(), call: call, params: params}
		}
	}
	return nil
}

// HasRoute reports whether the policy has a route of that name.
func (p *Policy) HasRoute(name string) bool {
	return slices.ContainsFunc(p.config.Routes, func(r *route) bool { return r.Name == name })
}

// Draft returns the call to send. An [ErrNoSecret] says that another process
// may be able to. With that error the draft is whole but for its headers.
func (c *Compensation) Draft(read SecretReader) (adapters.Draft, error) {
	return c.call.draft(c.params, http.Header{}, read)
}

// Credentials returns a draft with only the call's origin and the headers that
// come from a [Secret], for when there is no result to take values from.
func (c *Compensation) Credentials(read SecretReader) (adapters.Draft, error) {
	bare := ownCall{origin: c.call.origin, secrets: c.call.secrets}
	for _, header := range c.call.Headers {
		if _, kept := c.call.secrets[header.Key]; kept {
			bare.Headers = append(bare.Headers, header)
		}
	}
	return bare.draft(c.params, http.Header{}, read)
}

// SecretHeaders names the headers that come from a [Secret].
func (c *Compensation) SecretHeaders() []string { return slices.Sorted(maps.Keys(c.call.secrets)) }
