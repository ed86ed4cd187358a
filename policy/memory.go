package policy

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/jsondoc"
	"github.com/semel-proxy/semel/policy/internal/memory"
)

// onMemory is what a plan knows of a call to a memory host.
type onMemory struct {
	host  *memoryHost
	route *memoryRule // nil if none matches
	bound binding
}

// findMemory notes a call to a memory host, and lets its route say what its
// name cannot: a search by POST is no side effect, and a write of given ids may
// be wanted again after a delete.
func (p *Plan) findMemory() {
	hosts := p.policy.config.Memory
	at := slices.IndexFunc(hosts, func(h *memoryHost) bool { return onHost(h.Host, p.Call) })
	if at < 0 {
		return
	}
	p.memory = &onMemory{host: hosts[at]}
	p.memory.route, p.memory.bound = hosts[at].find(p.Call)
	switch r := p.memory.route; {
	case r == nil || p.Declared:
	case r.rule.Access == memory.Read || r.rule.Access == memory.Open:
		p.Effect, p.Why = None, "the memory route at "+r.At("match").String()+" writes no record"
	case p.Effect == Once && (len(r.Records) > 0 || r.rule.Access == memory.Delete):
		p.Effect, p.Why = Inflight, "the memory route at "+r.At("match").String()+" is safe to repeat"
	}
}

func (h *memoryHost) find(call *adapters.Call) (*memoryRule, binding) {
	for i := range h.rules {
		if bound, ok := h.rules[i].Match.bind(call); ok {
			return &h.rules[i], bound
		}
	}
	return nil, binding{}
}

// Confine checks a call to a memory host. It returns nil for any other call,
// and for one that touches no record. The error is an [*adapters.Refusal].
func (p *Plan) Confine() (*MemoryCall, error) {
	if p.memory == nil || isHousekeeping(p.Call) {
		return nil, nil
	}
	host, route := p.memory.host, p.memory.route
	if why := uncheckable(p.Call); why != "" {
		return nil, memory.Unreadable(why)
	}
	if route == nil || route.Access == accessDeny {
		return nil, adapters.Refuse(adapters.RouteDenied,
			"%s is not known to keep to one session's memory, so it was not sent. Work on your own records by id, or with a filter.", p.Operation)
	}

	view := viewOf(p.Call, p.memory.bound)
	if route.rule.Access == memory.Open {
		return nil, route.rule.CheckDenied(view)
	}
	view[inBody] = jsondoc.Clone(view[inBody])
	caller := memory.Caller{Bound: p.Session, Global: host.Global, Curator: anyGlob(host.Curators, p.Agent)}
	confined, err := route.rule.Confine(view, caller)
	if err != nil {
		return nil, err
	}

	m := &MemoryCall{
		Session: confined.Session, Target: confined.Target, Edit: editTo(view, viewOf(p.Call, p.memory.bound)),
		Writes: route.rule.Access != memory.Read, Creates: route.Creates, Deletes: route.rule.Access == memory.Delete,
		plan: p, caller: caller, stamps: confined.Stamps, spelled: map[string]any{},
	}
	m.Store, m.Empties = m.storeOf(confined.Namespace), m.Deletes && confined.Whole
	for _, id := range confined.IDs {
		if normal := memory.RecordID(id); m.spelled[normal] == nil {
			m.spelled[normal], m.Records = id, append(m.Records, normal)
		}
	}
	return m, nil
}

// isHousekeeping reports whether an MCP message is one that every client sends
// and that carries no record.
func isHousekeeping(call *adapters.Call) bool {
	if call.Protocol != protocolMCP || call.Malformed != nil {
		return false
	}
	return call.Has(adapters.TraitNotification) || call.Request.Method != http.MethodPost || slices.Contains([]string{
		"initialize", "server/discover", "ping", "logging/setLevel", "subscriptions/listen",
		"tools/list", "prompts/list", "resources/templates/list",
	}, call.Method)
}

// uncheckable says why the server might read a call otherwise than we do.
func uncheckable(call *adapters.Call) string {
	_, isObject := call.Body.(map[string]any)
	switch header := call.Request.Header; {
	case call.Malformed != nil:
		return call.Malformed.Error()
	case call.Opaque || call.Body != nil && !isObject:
		return "its body is not one JSON object with distinct names, within the parse limit"
	case call.Query.Has(""):
		return "its query does not parse"
	case header.Get("X-Http-Method-Override")+header.Get("X-Http-Method")+header.Get("X-Method-Override") != "":
		return "it asks for another method"
	}
	for _, trick := range []string{"%2F", "%5C", "/./", "/../"} {
		if strings.Contains(normalPath(call.Path)+"/", trick) {
			return "its path could be read as another"
		}
	}
	return ""
}

// editTo returns the edit that makes a call with the view "was" into one with "now".
func editTo(now, was map[string]any) (edit adapters.Edit) {
	if !jsondoc.Equal(now[inBody], was[inBody]) {
		edit.Body = now[inBody]
	}
	if query := now[inQuery].(map[string]any); !jsondoc.Equal(query, was[inQuery]) {
		edit.Query = url.Values{}
		for name, value := range query {
			items, repeated := value.([]any)
			if !repeated {
				items = []any{value}
			}
			for _, item := range items {
				edit.Query.Add(name, fmt.Sprint(item))
			}
		}
	}
	headers, before := now[inHeaders].(map[string]any), was[inHeaders].(map[string]any)
	if maps.DeleteFunc(headers, func(name string, value any) bool { return jsondoc.Equal(value, before[name]) }); len(headers) > 0 {
		edit.Header = http.Header{}
		for name, value := range headers {
			edit.Header.Set(name, fmt.Sprint(value))
		}
	}
	return edit
}
