package policy

import (
	"slices"
	"strings"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/jsondoc"
)

// SelectsFromBody reports whether a rule may look into any part of the call's
// body, or change it. Any other plan works with a body that has packed parts.
func (p *Plan) SelectsFromBody() bool {
	return p.memory != nil || p.Access != nil || p.route.selects() || p.Call.Method == methodTool && jsondoc.Any(p.Call.Body, holdsGoAhead)
}

func holdsGoAhead(_ string, value any) bool {
	text, _ := value.(string)
	return strings.Contains(text, "]") && goAheadSyntax().MatchString(text)
}

func (r *route) selects() bool {
	return len(r.SameBy)+len(r.Ignore)+len(r.Fields)+len(r.FailedWhen)+len(r.UnknownWhen)+len(r.UndoneBy)+len(r.undoes) > 0 ||
		r.Text != nil || r.UpstreamKey != nil || r.Verify != nil || r.Compensate != nil ||
		!r.Principal.IsZero() || !r.Task.IsZero() || !r.Session.IsZero()
}

// MayGoUnread reports whether a call may stream unguarded when there is no memory
// for its body: nothing that is declared is for it, or could be for all that its
// head shows, and it is not known to be an effect.
func (p *Plan) MayGoUnread() bool {
	switch {
	case p.Observe:
		return true
	case p.memory != nil || p.Access != nil || p.Call.Name == "" && p.policy.awaitsBody(p.Call):
		return false
	default:
		return p.Effect == None || p.FailsOpen()
	}
}

// awaitsBody reports whether a rule goes by a name that the call's body may hold.
func (p *Policy) awaitsBody(call *adapters.Call) bool {
	for _, r := range p.config.Resources {
		for _, rule := range slices.Concat(r.Read, r.Write) {
			if rule.awaitsBody(call) {
				return true
			}
		}
	}
	return slices.ContainsFunc(slices.Concat(p.config.Routes, p.profileRoutes(call)), func(r *route) bool {
		return r.Effect != None && r.Match.awaitsBody(call)
	})
}
