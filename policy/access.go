package policy

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/jsondoc"
)

// Use is what a call does with a resource's document.
type Use string

// The uses of a document.
const (
	Reads    Use = "read"
	Replaces Use = "replace"
	Patches  Use = "patch"
	Deletes  Use = "delete"
)

// Access is what the policy says about a call that reads or writes a resource.
type Access struct {
	Resource string
	Use      Use
	// Merges says that a stale write is merged where it can be.
	Merges bool
	// KeepsOlder says that a write may start from an older read than the latest.
	KeepsOlder bool
	// SettlesIn is how long a write whose outcome is unknown keeps others out.
	SettlesIn time.Duration

	plan  *Plan
	of    *resource
	rule  *accessRule
	bound binding
	known knownBy
}

// findResource sets [Plan.Access], and what follows from it.
func (p *Plan) findResource() {
	call := p.Call
	unread := call.Request.State == adapters.Unread
	for _, r := range p.policy.config.Resources {
		if p.Access = r.access(p); p.Access != nil {
			p.Access.shapePlan()
			p.NeedsBody = unread
			return
		}
		awaits := func(rule *accessRule) bool { return rule.awaitsBody(call) }
		if unread && call.Request.Method == http.MethodPost && (slices.ContainsFunc(r.Read, awaits) || slices.ContainsFunc(r.Write, awaits)) {
			p.NeedsBody = true
		}
	}
}

func (r *resource) access(p *Plan) *Access {
	call := p.Call
	for _, rule := range r.Read {
		if bound, ok := rule.bind(call); ok && rule.mayRead(call) {
			return r.accessBy(p, rule, bound, Reads)
		}
	}
	for _, rule := range r.Write {
		if bound, ok := rule.bind(call); ok && rule.mayGuard(call) {
			return r.accessBy(p, rule, bound, cmp.Or(rule.Kind, useOf(call.Request.Method)))
		}
	}
	return nil
}

func (r *resource) accessBy(p *Plan, rule *accessRule, bound binding, use Use) *Access {
	return &Access{
		Resource: r.Name, Use: use, Merges: r.OnConflict == "merge", KeepsOlder: r.OlderReads != "forget",
		SettlesIn: r.SettlesIn.or(30 * time.Second), plan: p, of: r, rule: rule, bound: bound,
	}
}

// mayRead reports whether a rule that holds was meant for this call.
func (a *accessRule) mayRead(call *adapters.Call) bool {
	if isMessaging(call) {
		return call.Method == methodTool
	}
	return call.Request.Header.Get("Upgrade") == "" && (len(a.Method)+len(a.Name) > 0 || call.Request.Method == http.MethodGet)
}

func useOf(method string) Use {
	switch method {
	case http.MethodPatch:
		return Patches
	case http.MethodDelete:
		return Deletes
	default:
		return Replaces
	}
}

// shapePlan lays the resource over whatever route the call has.
func (a *Access) shapePlan() {
	p, r := a.plan, a.of
	why := "a " + string(a.Use) + " of resource " + strconv.Quote(r.Name) + " at " + r.At("name").String()
	a.known = a.knownBy()
	if p.Declared || a.known != byBase {
		why += ", and " + p.Why
	}
	p.Why = why

	if a.known != byBoth {
		p.Assessment = Assessment{}
	}
	switch {
	case a.Use == Reads:
		p.Effect = None // a replayed read would be an old one
	case a.known == byBase, a.known == byContent && p.Effect == Auto:
		p.Effect = Once
	case p.Effect == None:
		p.Effect = Inflight
	}
	if r.Mode != "" {
		p.Observe = r.Mode == "observe"
	}
	if r.OnStoreError != "" {
		p.PassOnStoreError = r.OnStoreError == "pass"
	}
	p.Window, p.Wait, p.Timeout = r.Window.or(p.Window), r.Wait.or(p.Wait), r.Timeout.or(p.Timeout)
	p.KeyTTL = 0 // a resend would be neither checked nor merged
}

// knownBy is what a write's duplicates are told by.
type knownBy int

const (
	// byBase is its reader, its base and its content.
	byBase knownBy = iota
	// byContent is what any other call's are: its route says how, or it can have no base.
	byContent
	// byBoth is either. A base dies with its sidecar, and changes with each read, so
	// by that alone a retried deposit would be safer with no resource declared.
	byBoth
)

func (a *Access) knownBy() knownBy {
	p, route := a.plan, a.plan.route
	// To set a document again is harmless, and to swallow that would lose an update.
	setsDocument := p.Call.Method == http.MethodPut || !a.rule.Document.IsZero()
	switch {
	case len(a.of.Read) == 0 || len(route.SameBy) > 0 || route.Text != nil || p.TrustsKey:
		return byContent
	case a.Use == Reads || p.Effect == None || setsDocument && p.Kind != KindEffect && route.Effect != Once:
		return byBase
	default:
		return byBoth
	}
}

// Location says which document a call is about.
type Location struct {
	// Key is equal for all calls about one document. It is an HMAC in hex.
	Key string
	// ID and Host are for people. Host is empty if the document is on several.
	ID, Host string
}

// NamedByResult reports whether the call is a read that cannot be located before
// it is answered.
func (a *Access) NamedByResult() bool { return a.rule.namedByResult() }

// Locate finds the call's document. The result is nil until there is one. The
// error is an [*adapters.Refusal].
func (a *Access) Locate(secret []byte, result *adapters.Result) (Location, error) {
	values, err := a.id(result)
	if err != nil {
		return Location{}, err
	}
	var at Location
	if call := a.plan.Call; !a.of.spansHosts {
		at.Host = homeOf(a.of.hosts, cmp.Or(virtualHost(call), call.Host), call.Request.URL.Scheme)
	}
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i], _ = scalarText(value)
	}
	at.ID = maskPath(strings.Join(texts, "/"))
	at.Key = sign(secret, "resource", []any{a.Resource, at.Host, looseNumbers(values)})
	return at, nil
}

func (a *Access) id(result *adapters.Result) ([]any, error) {
	call := a.plan.Call
	if a.rule.byURL {
		target := strings.TrimSuffix(normalPath(call.Path), "/")
		// Where no placeholder names the document, its query may.
		if rest, _ := a.plan.splitQuery(call.Query.Encode()); rest != "" && len(a.bound.params) == 0 {
			target += "?" + rest
		}
		return []any{target}, nil
	}
	values, view := make([]any, len(a.rule.ID)), viewOf(call, a.bound)
	if result != nil {
		withResult(view, *result)
	}
	for i, s := range a.rule.ID {
		var found bool
		if values[i], found = s.Value(view); !found {
			return nil, adapters.Refuse(adapters.FieldMissing,
				"The call was not sent. It changes a %s, but %s finds nothing in it to say which. Send it again with that field.",
				a.Resource, s).With("field", s.String())
		}
	}
	return values, nil
}

// Digest stands for all that a write says, however it is spelled.
func (a *Access) Digest(secret []byte) string {
	p := a.plan
	return sign(secret, "write", p.withMarks(p.wholeContent(p.normalView())))
}

// WriteAlias begins the alias that a write shares only with its own retries.
const WriteAlias = "write."

// Identify returns the identity of a write that starts from the named base. By
// that, two readers' writes are never the same call, and nor are two from
// different reads. With no base nothing tells a retry from a later write, so it
// counts as [Inflight].
func (a *Access) Identify(secret []byte, base string) (Identity, error) {
	p := a.plan
	if a.known == byContent {
		return p.Identify(secret)
	}
	based := *p
	if based.Effect, based.Assessment = Once, (Assessment{}); base == "" {
		based.Effect = Inflight
	}
	own, err := based.IdentifyBy(secret, []any{p.Agent, p.Session, base, a.Digest(secret)})
	if a.known == byBase || err != nil {
		p.Effect = based.Effect
		return own, err
	}
	identity, err := p.Identify(secret)
	if base != "" {
		own.Fingerprint = WriteAlias + own.Fingerprint
	}
	identity.Aliases = append(identity.Aliases, own.Fingerprint)
	return identity, err
}

// written returns the document that a write holds, if it is JSON.
func (a *Access) written() (any, bool) {
	call := a.plan.Call
	if _, isJSON := call.Request.JSON(); !isJSON || call.Opaque {
		return nil, false
	}
	if a.rule.Document.IsZero() {
		return call.Body, call.Body != nil
	}
	return a.rule.Document.Value(map[string]any{inBody: call.Body})
}

// bodyWith returns the write's body with another document in it.
func (a *Access) bodyWith(document any) any {
	if a.rule.Document.IsZero() {
		return document
	}
	view := map[string]any{inBody: jsondoc.Clone(a.plan.Call.Body)}
	a.rule.Document.Replace(view, func(any) any { return document })
	return view[inBody]
}
