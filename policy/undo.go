package policy

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/policy/internal/decode"
)

// undoRule names the calls that undo a route's.
type undoRule struct {
	decode.Source `yaml:"-"`
	// The name of the route whose calls undo this one's.
	Route string `yaml:"route" required:"true"`
	// Which execution such a call undoes. Each key selects from the undoing call, and must equal what its value selects from this call or its result.
	When decode.Pairs[callSelector, resultSelector] `yaml:"when" required:"true"`
}

// undoLink is an undoRule as the route that it names sees it.
type undoLink struct {
	original *route
	rule     *undoRule
}

func linkUndoing(routes []*route, byName map[string]*route) error {
	for _, original := range routes {
		for i := range original.UndoneBy {
			rule := &original.UndoneBy[i]
			undoer := byName[rule.Route]
			switch {
			case undoer == nil:
				return rule.Errorf("route", "route: no route is named %q; accepted values: %s",
					rule.Route, strings.Join(slices.Sorted(maps.Keys(byName)), ", "))
			case undoer.Effect == None:
				return rule.Errorf("route", "route: %q has effect: none, so its calls are never seen; use inflight or once", rule.Route)
			case len(rule.When) == 0:
				return rule.Errorf("when", "when is empty; say which execution is undone, such as {$.path.id: $.result.id}")
			}
			for _, pair := range rule.When {
				if err := cmp.Or(
					undoer.Match.checkPlaceholder(pair.At, pair.Key.Selector),
					original.Match.checkPlaceholder(pair.At, pair.Value.Selector),
				); err != nil {
					return err
				}
			}
			undoer.undoes = append(undoer.undoes, undoLink{original, rule})
		}
	}
	return nil
}

// Handles returns the names by which an undo finds this execution. With no
// response, they are those that the request alone gives. They are not bound to
// a task or a session: what another task cancels is cancelled all the same.
func (p *Plan) Handles(secret []byte, response *adapters.Response) []string {
	var targets []any
	if len(p.route.UndoneBy) > 0 {
		for _, view := range p.spellings() {
			if response != nil {
				withResult(view, response.Result)
			}
			for i := range p.route.UndoneBy {
				link := undoLink{p.route, &p.route.UndoneBy[i]}
				targets = link.appendTarget(targets, view, false)
			}
		}
	}
	if response != nil && p.Call.Protocol == protocolREST && p.Call.Method == http.MethodPost {
		targets = append(targets, p.created(response)...)
	}
	return distinct(p.appendHandles(nil, secret, p.route, p.route.Principal, targets))
}

// undoes returns the handles of what this call would undo. Each is made in the
// scope of the route whose execution it looks for.
func (p *Plan) undoes(secret []byte) []string {
	var handles []string
	for _, link := range p.route.undoes {
		var targets []any
		for _, view := range p.spellings() {
			targets = link.appendTarget(targets, view, true)
		}
		handles = p.appendHandles(handles, secret, link.original, p.principalFor(link.original), targets)
	}
	if p.Call.Protocol == protocolREST && p.Call.Method == http.MethodDelete {
		targets := []any{resourceAt(p.Call.Host, p.Call.Path)}
		handles = p.appendHandles(handles, secret, undeclared, callSelector{}, targets)
		for _, r := range p.policy.config.Routes {
			widens := r.Share != "" || r.Effect == Exclusive || !r.Principal.IsZero()
			if widens && (len(r.Match.Host) == 0 || onHost(r.Match.Host, p.Call)) {
				handles = p.appendHandles(handles, secret, r, p.principalFor(r), targets)
			}
		}
	}
	return distinct(handles)
}

// principalFor returns where this call names the principal that the original's
// route goes by.
func (p *Plan) principalFor(original *route) callSelector {
	if original.Principal.IsZero() || p.route.Principal.IsZero() {
		return original.Principal
	}
	return p.route.Principal
}

// spellings returns the call's view as it was sent and as its rules read it,
// since the route on the other side may have other rules or none.
func (p *Plan) spellings() []map[string]any {
	if len(p.route.Fields) == 0 {
		return []map[string]any{p.view()}
	}
	return []map[string]any{p.view(), p.normalView()}
}

// appendTarget adds what one side of the link says is undone, if all its values
// are found.
func (l undoLink) appendTarget(targets []any, view map[string]any, undoing bool) []any {
	values := make(map[string]any, len(l.rule.When))
	for _, pair := range l.rule.When {
		side := pair.Value.Selector
		if undoing {
			side = pair.Key.Selector
		}
		value, found := side.Value(view)
		if !found || value == "" {
			return targets
		}
		values[pair.Key.String()] = looseNumbers(value)
	}
	return append(targets, map[string]any{"operation": l.original.operation(), "undone_by": l.rule.Route, "when": values})
}

// created returns the resources that a POST's response says it made.
func (p *Plan) created(response *adapters.Response) []any {
	var targets []any
	if reply := response.Reply; reply != nil && reply.Header.Get("Location") != "" {
		if location, err := p.Call.Request.URL.Parse(reply.Header.Get("Location")); err == nil {
			// Behind a gateway the upstream's name for itself is not its callers'.
			targets = append(targets, resourceAt(p.Call.Host, adapters.EscapedPath(location)))
			host := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(location.Host), ":443"), ":80")
			targets = append(targets, resourceAt(host, adapters.EscapedPath(location)))
		}
	}
	var result map[string]json.RawMessage
	if json.Unmarshal(response.Result.Data, &result) == nil {
		if id := identifierIn(result["id"]); id != "" {
			targets = append(targets, resourceAt(p.Call.Host, strings.TrimSuffix(p.Call.Path, "/")+"/"+url.PathEscape(id)))
		}
	}
	return targets
}

// identifierIn returns a JSON string or number as text, and anything else as "".
func identifierIn(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) == nil {
		return text
	}
	var number json.Number
	_ = json.Unmarshal(value, &number) // which leaves it empty
	return string(number)
}

// resourceAt names a resource however its path was escaped.
func resourceAt(host, path string) any {
	segments := []any{host}
	for segment := range strings.SplitSeq(strings.Trim(path, "/"), "/") {
		if plain, err := url.PathUnescape(segment); err == nil {
			segment = plain
		}
		segments = append(segments, segment)
	}
	return segments
}

func (p *Plan) appendHandles(handles []string, secret []byte, original *route, principal callSelector, targets []any) []string {
	if len(targets) == 0 {
		return handles
	}
	scope := owner(original, p.account(principal))
	for _, target := range targets {
		handles = append(handles, sign(secret, "handle", []any{scope, target}))
	}
	return handles
}

func distinct(handles []string) []string {
	slices.Sort(handles)
	return slices.Compact(handles)
}
