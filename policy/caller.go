package policy

import (
	"cmp"
	"net/url"
	"strings"
)

// Caller says on whose behalf a call is made. Any field may be empty.
type Caller struct{ Agent, Task, Session string }

// resolve fills in what the flags leave open.
func (p *Plan) resolve(caller Caller) Caller {
	caller.Task = cmp.Or(caller.Task, p.announced("Semel-Task", "semel.task"))
	caller.Session = cmp.Or(caller.Session, p.announced("Semel-Session", "semel.session"))
	if r := p.route; !r.Task.IsZero() || !r.Session.IsZero() {
		view := p.view()
		caller.Task = cmp.Or(caller.Task, r.Task.Text(view))
		caller.Session = cmp.Or(caller.Session, r.Session.Text(view))
	}
	return caller
}

// announced returns what the request says in a header, or else in its baggage.
func (p *Plan) announced(header, member string) string {
	request := p.Call.Request
	if value := strings.TrimSpace(request.Header.Get(header)); value != "" {
		return value
	}
	return cmp.Or(baggageValue(strings.Join(request.Header["Baggage"], ","), member), baggageValue(p.Call.Baggage, member))
}

// baggageValue finds a member of W3C baggage. A fault in another member, which
// some other library wrote, must not lose the task.
func baggageValue(baggage, member string) string {
	for entry := range strings.SplitSeq(baggage, ",") {
		entry, _, _ = strings.Cut(entry, ";")
		name, value, _ := strings.Cut(entry, "=")
		if strings.TrimSpace(name) != member {
			continue
		}
		value = strings.TrimSpace(value)
		if plain, err := url.PathUnescape(value); err == nil {
			return plain
		}
		return value
	}
	return ""
}
