package policy

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/jsondoc"
	"github.com/semel-proxy/semel/policy/internal/decode"
)

// maxClockSkew is the most that is added to settles_in for clocks that disagree.
const maxClockSkew = 2 * time.Second

// verifyRule is the read that shows whether a route's call had its effect.
type verifyRule struct {
	decode.Source `yaml:"-"`
	ownCall
	// Selects the effect, with the read's data as $.result. An object becomes the call's result.
	Found resultSelector `yaml:"found" required:"true"`
	// How long after a send is over its effect is sure to show. Without it, finding nothing proves nothing.
	SettlesIn *duration `yaml:"settles_in"`
}

// Validate implements [decode.Validator].
func (v *verifyRule) Validate() error {
	if rootOf(v.Found.Selector) != inResult {
		return v.Errorf("found", "found must begin with $.result, which is what the read answers")
	}
	if v.Method == http.MethodHead {
		return v.Errorf("method", "found needs a body to select from, and HEAD gets none; use GET")
	}
	return v.compile(v.Source, http.MethodGet, inPath, inQuery, inHeaders, inBody)
}

func (v *verifyRule) call() *ownCall {
	if v == nil {
		return nil
	}
	return &v.ownCall
}

// Verification is the read-back of one call whose outcome is unknown.
type Verification struct {
	Protocol string

	rule *verifyRule
	plan *Plan
}

// Verification returns how to look for the planned call's effect, or nil. Plan
// the call that was sent, and not its duplicate: they may differ in just the
// reference that the upstream knows it by.
func (p *Plan) Verification() *Verification {
	if p.route.Verify == nil {
		return nil
	}
	return &Verification{Protocol: p.route.Verify.Protocol, rule: p.route.Verify, plan: p}
}

// HasCredentials reports whether the read names credentials of its own.
func (v *Verification) HasCredentials() bool { return len(v.rule.secrets) > 0 }

// Draft returns the read.
func (v *Verification) Draft(read SecretReader) (adapters.Draft, error) {
	// A filter that compares with a missing value would miss the effect, or take another for it.
	view := v.plan.view()
	for _, operand := range v.rule.Found.Operands() {
		if value, found := operand.Value(view); rootOf(operand) != inResult && (!found || holdsRedacted(value)) {
			return adapters.Draft{}, fmt.Errorf("%s finds nothing in what is kept of the call", operand)
		}
	}
	return v.plan.readBeside(v.rule.call(), v.plan.parameters(v.rule.call(), nil), read)
}

// readBeside drafts a read about the planned call. To the call's own origin it
// goes with the call's headers and credentials, since a read of another tenant
// would find nothing.
func (p *Plan) readBeside(c *ownCall, params *Parameters, read SecretReader) (adapters.Draft, error) {
	sent, header := p.Call.Request, http.Header{}
	sameOrigin := c.origin == nil || c.origin.Scheme == sent.URL.Scheme && c.origin.Host == sent.URL.Host
	if sameOrigin {
		keyHeader, _ := p.keyPlace()
		maps.Copy(header, sent.Header)
		maps.DeleteFunc(header, func(name string, _ []string) bool { return name == keyHeader || aboutOneMessage(name) })
	}
	draft, err := c.draft(params, header, read)
	if err == nil && sameOrigin {
		_, secrets := p.splitQuery(sent.URL.RawQuery)
		draft.URL.User, draft.URL.RawQuery = sent.URL.User, strings.Trim(draft.URL.RawQuery+"&"+secrets, "&")
		header.Set("Cache-Control", "no-cache")
	}
	return draft, err
}

// aboutOneMessage reports whether a header would be wrong on any other request.
func aboutOneMessage(name string) bool {
	for _, start := range []string{"Content-", "If-", "Mcp-", "Semel-", "X-Http-Method", "X-Method-Override"} {
		if strings.HasPrefix(name, start) {
			return true
		}
	}
	switch name {
	case "Accept-Encoding", "Digest", "Expect", "Prefer", "Range", "Repr-Digest", "Trailer":
		return true
	}
	return strings.HasSuffix(name, "Idempotency-Key")
}

// Finding is what a read-back showed.
type Finding int

// The findings of a read-back.
const (
	// Unclear means that the read failed, or answered something else than was expected.
	Unclear Finding = iota
	// Absent means that the effect was not there when the read was made.
	Absent
	// Present means that the effect has happened.
	Present
)

// Judge reads an answer. If the effect is present and is an object, it is the
// result that the call is taken to have had.
func (v *Verification) Judge(answer *adapters.Answer) (Finding, *adapters.Result) {
	// Of a fixed path, "not found" more likely means that the path is wrong.
	if answer.Result.Status == http.StatusNotFound && v.Protocol == protocolREST && strings.Contains(v.rule.Path, "{") {
		return Absent, nil
	}
	view := withResult(v.plan.view(), answer.Result)
	data, isJSON := view[inResult]
	if answer.Outcome != adapters.Succeeded || answer.Result.Status != http.StatusOK || answer.Partial || !isJSON || reportsError(data) {
		return Unclear, nil
	}
	for _, found := range v.rule.Found.All(view) {
		if object, ok := found.(map[string]any); ok && len(object) > 0 {
			text, _ := jsondoc.Marshal(object) // a value always marshals
			return Present, &adapters.Result{OK: true, Status: http.StatusOK, Data: text}
		}
		if !isNothing(found) {
			return Present, nil
		}
	}
	return Absent, nil
}

// reportsError knows the common ways for a read to fail with status 200.
func reportsError(data any) bool {
	result, _ := data.(map[string]any)
	return result["ok"] == false || !isNothing(result["errors"]) || !isNothing(result["error"])
}

// isNothing keeps an empty list or a count of zero from passing for an effect.
func isNothing(value any) bool {
	switch value := value.(type) {
	case []any:
		return len(value) == 0
	case map[string]any:
		return len(value) == 0
	case json.Number:
		return jsondoc.Equal(value, json.Number("0"))
	}
	return value == nil || value == false || value == ""
}

// ConclusiveAt returns from when finding nothing proves that a send, which was
// over at the given time, had no effect. It reports false if it never does.
func (v *Verification) ConclusiveAt(over time.Time) (time.Time, bool) {
	settles := v.rule.SettlesIn.or(0)
	return over.Add(settles + min(settles/10, maxClockSkew)), v.rule.SettlesIn != nil
}
