package policy

import (
	"cmp"
	"maps"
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

	match string // that route's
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
			rule.match = undoer.Match.String()
			undoer.undoes = append(undoer.undoes, undoLink{original, rule})
		}
	}
	return nil
}

// Handles returns the names by which an undo finds this execution. With no
// response, they are those that the request alone gives. They are not bound to
// a task or a session: what another task cancels is cancelled all the same.
func (p *Plan) Handles(secret []byte, response *adapters.Response) []string {
	var declared, inferred []any
	if len(p.route.UndoneBy) > 0 {
		for _, view := range p.spellings() {
			if response != nil {
				withResult(view, response.Result)
			}
			for i := range p.route.UndoneBy {
				link := undoLink{p.route, &p.route.UndoneBy[i]}
				declared = link.appendTarget(declared, view, false)
			}
		}
	}
	if response != nil {
		inferred = p.created(response)
	}
	handles := p.appendHandles(nil, secret, p.route, p.route.Principal, declared)
	return distinct(p.appendHandles(handles, secret, p.route, p.route.Principal, placed(p.boundPlace(), inferred)))
}

// UndoesByRule reports whether a route's undone_by names this call's route.
func (p *Plan) UndoesByRule() bool { return len(p.route.undoes) > 0 }

// undoes returns the handles of what this call would make up for. Each is made
// in the scope of the route whose execution it looks for.
func (p *Plan) undoes(secret []byte) []string {
	var handles []string
	for _, link := range p.route.undoes {
		var targets []any
		for _, view := range p.spellings() {
			targets = link.appendTarget(targets, view, true)
		}
		handles = p.appendHandles(handles, secret, link.original, p.principalFor(link.original), targets)
	}
	if p.isDelete() {
		targets := p.hereOrAnywhere([]any{resourceAt(p.Call.Host, p.Call.Path)})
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
	// The link outlasts a change of the routes' names, or of their matches.
	return append(targets,
		map[string]any{"operation": l.original.operation(), "undone_by": l.rule.Route, "when": values},
		map[string]any{"match": l.original.Match.String(), "undone_by": l.rule.match, "when": values},
	)
}

func (p *Plan) appendHandles(handles []string, secret []byte, original *route, principal callSelector, targets []any) []string {
	if len(targets) == 0 {
		return handles
	}
	scope := owner(original, p.account(principal))
	granted := withBearer(scope, "grant", p.Local.Grant)
	for _, target := range targets {
		handles = append(handles, sign(secret, "handle", []any{scope, target}))
		if granted != nil {
			handles = append(handles, sign(secret, "handle", []any{granted, target}))
		}
	}
	return handles
}

func distinct(handles []string) []string {
	slices.Sort(handles)
	return slices.Compact(handles)
}
