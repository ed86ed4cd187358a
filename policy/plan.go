package policy

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/policy/internal/words"
)

// Effect says how a call's duplicates are treated.
type Effect string

// The effects of a call.
const (
	// None streams through, with no access to the ledger.
	None Effect = "none"
	// Inflight joins only the same agent's equal call whose result has not reached it.
	Inflight Effect = "inflight"
	// Once executes for the first caller, and gives duplicates its result.
	Once Effect = "once"
	// Exclusive has one holder, and is refused to every other agent.
	Exclusive Effect = "exclusive"
	// Auto, in a route, leaves the effect to the built-in rules. In a plan, those
	// have left it to the call's [Kind].
	Auto Effect = "auto"
)

// Plan is what the policy says about one call. Its methods change nothing, but
// they read the call's request, which belongs to one goroutine at a time.
type Plan struct {
	Call *adapters.Call
	// Caller comes from the flags, else from headers or baggage, else from the
	// route's selectors.
	Caller

	Route     string // the route's or profile rule's name; "" for a built-in rule
	Declared  bool   // a route or a profile matched
	Why       string // the rule that decided
	Effect    Effect
	Operation string // holds no query and no credential
	// Assessment is the call's kind before its reply.
	Assessment
	// Writes says that the call may change its server, guarded or not.
	Writes bool
	// Local is for the sidecar to fill in, before it asks for the call's identity.
	Local Local

	// NeedsBody says that the request is unread, and that the call is guarded or
	// its body could change this plan. Read it, and plan again.
	NeedsBody bool

	Observe          bool // change and block nothing
	PassOnStoreError bool
	Envelope         bool
	TrustsKey        bool // the caller's key is the call's identity

	Window    time.Duration // 0 has no end
	Wait      time.Duration
	Timeout   time.Duration
	Retention time.Duration
	KeyTTL    time.Duration // how long the upstream honours a key; 0 if it is not known to

	// Access is set for a call that reads or writes a resource.
	Access *Access

	policy *Policy
	route  *route // laid over its profile; never nil
	bound  binding
	memory *onMemory      // nil for a call to any other host
	read   *words.Reading // of the name, once it has been needed
}

// undeclared is the route of a call that has none.
var undeclared = &route{Effect: Auto}

// Plan decides how a call is treated. The caller is what the flags say.
func (p *Policy) Plan(call *adapters.Call, caller Caller) *Plan {
	plan := &Plan{Call: call, policy: p, route: undeclared}
	plan.findRoute()
	plan.Caller = plan.resolve(caller)

	rule := plan.findEffect()
	plan.NeedsBody = call.Request.State == adapters.Unread && (plan.Effect != None || plan.memory != nil || plan.bodyMayMatter(rule))
	plan.applySettings()
	plan.findResource()
	if plan.TrustsKey {
		plan.Assessment = Assessment{}
		if plan.Effect == Auto {
			plan.Effect = Once
		}
	}
	// An undo that went unrecorded would leave its original answering for what is gone.
	if plan.FailsOpen() && p.config.OnStoreError == "" && !plan.mayUndo() {
		plan.PassOnStoreError = true
	}
	return plan
}

// findEffect sets the effect and the kind, and returns the built-in rule that
// holds for the call, whether or not that decided.
func (p *Plan) findEffect() *defaultRule {
	rule, word := p.policy.builtin.decide(p)
	p.Effect = cmp.Or(p.route.Effect, Once)
	switch {
	case p.Effect == Auto || p.route.ofProfile && p.Call.Has(adapters.TraitBrowser):
		p.Effect, p.Assessment = rule.Effect, Assessment{Kind: rule.Kind, Evidence: rule.Why + word}
		p.Why = strings.TrimPrefix(p.Why+", and "+rule.cited+word, ", and ")
	case p.route.ofProfile:
		p.Assessment = Assessment{Kind: kindOf(p.Effect), Evidence: "its provider's profile says so"}
	case p.Effect == Once && p.Call.Has(adapters.TraitStateful):
		p.Effect, p.Why = Inflight, p.Why+", but it continues a conversation that the server keeps"
	}
	p.Writes = p.Effect != None || rule.Writes || rule.Effect != None

	inferred := p.Effect
	if inferred == Auto {
		p.Effect = Once
	}
	if p.findMemory(); p.memory == nil {
		p.Effect = inferred
	} else if p.Kind != "" {
		p.Assessment, p.Writes = Assessment{Kind: kindOf(p.Effect), Evidence: "it writes to a memory host"}, p.Effect != None
	}

	// Inflight is the least that lets the ledger see an undo.
	switch {
	case p.Effect != None:
	case len(p.route.undoes) > 0:
		p.Effect, p.Assessment = Inflight, Assessment{}
	case p.route.Effect == Auto && p.Call.Has(adapters.TraitIdempotent) && p.reading().Undoes:
		p.Effect, p.Assessment = Inflight, Assessment{Kind: KindOther, Evidence: "its name says that it undoes something"}
	default:
		p.Assessment = Assessment{}
	}
	return rule
}

func kindOf(effect Effect) Kind {
	if effect == Once {
		return KindEffect
	}
	return KindOther
}

func (p *Plan) findRoute() {
	own, bound := firstRoute(p.policy.config.Routes, p.Call)
	base, baseBound := firstRoute(p.policy.profileRoutes(p.Call), p.Call)
	switch {
	case own != nil:
		p.route, p.bound, p.Operation = own, bound, own.operation()
		p.Why = "route " + strconv.Quote(own.Name) + " at " + own.At("name").String()
		if base != nil {
			p.route = own.over(base)
			p.Why += ", over profile rule " + strconv.Quote(base.Name)
		}
	case base != nil:
		p.route, p.bound, p.Operation = base, baseBound, base.Operation
		p.Why = "profile rule " + strconv.Quote(base.Name)
	}
	p.Route, p.Declared = p.route.Name, p.route != undeclared
	if p.Operation == "" {
		p.Operation = p.defaultOperation()
	}
}

func firstRoute(routes []*route, call *adapters.Call) (*route, binding) {
	for _, r := range routes {
		if bound, ok := r.Match.bind(call); ok && (r.Effect == None || r.Match.mayGuard(call)) {
			return r, bound
		}
	}
	return nil, binding{}
}

func (p *Plan) applySettings() {
	r, top := p.route, p.policy.config.settings
	p.Observe = cmp.Or(r.Mode, top.Mode) == "observe"
	p.PassOnStoreError = cmp.Or(r.OnStoreError, top.OnStoreError) == "pass"
	p.Envelope = r.Result == "envelope"
	p.TrustsKey = r.CallerKey == keyTrust

	window := 10 * time.Minute
	switch {
	case p.Effect == Exclusive:
		window = 0
	case p.Task != "":
		window = day
	}
	p.Window = cmp.Or(r.Window, top.Window).or(window)
	p.Wait = cmp.Or(r.Wait, top.Wait).or(5 * time.Minute)
	if p.TrustsKey {
		p.Wait = r.Wait.or(0)
	}
	p.Timeout = cmp.Or(r.Timeout, top.Timeout).or(15 * time.Minute)
	p.Retention = p.policy.Retention()
	if r.UpstreamKey != nil {
		p.KeyTTL = r.UpstreamKey.TTL.or(0)
	}
}

// bodyMayMatter reports whether an unguarded call could turn out to be a
// guarded JSON-RPC, GraphQL, MCP or A2A call, or to ask for a token.
func (p *Plan) bodyMayMatter(rule *defaultRule) bool {
	call, routes := p.Call, p.policy.config.Routes
	if call.Request.Method != http.MethodPost {
		return false
	}
	if isMessaging(call) {
		return true
	}
	if call.Protocol == "llm" { // whose name, the model, is in the body
		return slices.ContainsFunc(routes, func(r *route) bool {
			return slices.Contains(r.Match.Protocol, call.Protocol) && r.Match.awaitsBody(call)
		})
	}
	mediaType, _ := adapters.MediaType(call.Request.Header)
	mayBeJSON := mediaType == "" || mediaType == "text/plain" || mediaType == "application/graphql" ||
		strings.HasSuffix(mediaType, "/json") || strings.HasSuffix(mediaType, "+json") || strings.HasSuffix(mediaType, "/json-rpc")
	mayBeGrant := mediaType == "application/x-www-form-urlencoded" && p.reading().Sense == words.Fresh
	if call.Protocol != protocolREST || !mayBeJSON && !mayBeGrant {
		return false
	}
	if !rule.Unread {
		return true
	}
	for _, r := range routes {
		if r.Match.awaitsBody(call) {
			return true
		}
	}
	return false
}

// defaultOperation names a call that no route names.
func (p *Plan) defaultOperation() string {
	switch call := p.Call; {
	case call.Name != "" && call.Protocol != "llm": // whose name is a model
		return call.Name
	case isMessaging(call):
		return call.Method + " " + call.Host
	default:
		return call.Method + " " + call.Host + maskPath(p.redactPath(call.Path))
	}
}

// maskPath hides the segments that look like tokens, since an operation is
// logged and a URL may be all that a webhook asks for.
func maskPath(path string) string {
	if len(path) <= shortestSecret {
		return path
	}
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if len(segment) >= shortestSecret && looksRandom(segment) {
			segments[i] = "*"
		}
	}
	return strings.Join(segments, "/")
}

// looksRandom tells a token from words, which have few digits and capitals.
func looksRandom(segment string) bool {
	odd := 0
	for _, c := range []byte(segment) {
		if '0' <= c && c <= '9' || 'A' <= c && c <= 'Z' {
			odd++
		}
	}
	return odd*4 >= len(segment) && !strings.Contains(segment, "%")
}
