package policy

import (
	"slices"
	"strings"

	"github.com/semel-proxy/semel/adapters"
)

// maxBelow is how many segments of a path may follow those that name a document.
const maxBelow = 3

// Edits returns the documents that an undeclared write may change: those that it
// names as their own reads or writes would, or whose URL its own lies below.
func (p *Plan) Edits() (found []*Access) {
	if p.Access != nil || !p.Writes || p.Observe || p.memory != nil {
		return nil
	}
	for _, r := range p.policy.config.Resources {
		if len(r.Read) == 0 || r.Mode == "observe" {
			continue
		}
		for _, rule := range slices.Concat(r.Write, r.Read) {
			if call, bound, ok := rule.near(p.Call); ok {
				plan := *p
				plan.Call = call
				found = append(found, r.accessBy(&plan, rule, bound, Patches))
			}
		}
	}
	return found
}

// near returns the call as it would be at the rule's own URL.
func (a *accessRule) near(call *adapters.Call) (*adapters.Call, binding, bool) {
	if a.namedByResult() || len(a.Protocol) > 0 && !slices.Contains(a.Protocol, call.Protocol) {
		return nil, binding{}, false
	}
	above := *call
	for range maxBelow + 1 {
		if bound, ok := a.bindURL(&above); ok {
			return &above, bound, true
		}
		above.Path = above.Path[:max(strings.LastIndexByte(above.Path, '/'), 0)]
	}
	// An id in a body or a query names the document at any path.
	named := len(a.ID) > 0 && !slices.ContainsFunc(a.ID, func(s resultSelector) bool { return rootOf(s.Selector) == inPath })
	return call, binding{}, named && (len(a.Host) == 0 || onHost(a.Host, call))
}

// Unchanged reports whether two documents differ only in what is ignored.
func (a *Access) Unchanged(base, current Document) bool {
	before, after, parsed := a.parse(base, current)
	return base.Same(current) || parsed && len(a.of.rules().Changed(before, after)) == 0
}
