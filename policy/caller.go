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

// Tag tells apart the readers that share an agent and a session. Its parts are
// the baggage members session.id and gen_ai.conversation.id, and the W3C trace
// id. Any may be empty. None is ever part of a call's scope.
type Tag [3]string

// Tag returns the call's tag. A message's own baggage wins over its request's,
// since one connection may carry the messages of many agents.
func (p *Plan) Tag() (tag Tag) {
	baggage := p.Call.Baggage + "," + strings.Join(p.Call.Request.Header["Baggage"], ",")
	tag[0], tag[1] = baggageValue(baggage, "session.id"), baggageValue(baggage, "gen_ai.conversation.id")
	parent, _ := p.Call.TraceContext()
	if fields := strings.Split(parent, "-"); len(fields) >= 4 && len(fields[1]) == 32 && strings.Trim(fields[1], "0") != "" {
		tag[2] = strings.ToLower(fields[1])
	}
	for i := range tag {
		tag[i] = strings.Clone(tag[i]) // it outlives the request
	}
	return tag
}

// OtherSession reports whether two tags name different sessions or conversations.
func (t Tag) OtherSession(other Tag) bool { return t.differs(other, 0) || t.differs(other, 1) }

// MayBe reports whether no part that both tags have differs.
func (t Tag) MayBe(other Tag) bool { return !t.OtherSession(other) && !t.differs(other, 2) }

func (t Tag) differs(other Tag, i int) bool { return t[i] != "" && other[i] != "" && t[i] != other[i] }

// Size is how many bytes the tag holds on to.
func (t Tag) Size() int { return len(t[0]) + len(t[1]) + len(t[2]) }

// NamesSession reports whether the call says its session itself. One that a flag
// gives is that of a whole process.
func (p *Plan) NamesSession() bool {
	return p.Session != "" && p.resolve(Caller{}).Session == p.Session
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
