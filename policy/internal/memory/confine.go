package memory

import (
	"maps"
	"slices"
	"strings"

	"github.com/semel-proxy/semel/adapters"
)

// Caller is who makes a call.
type Caller struct {
	// Bound is the session that the caller is known to be in, if it is.
	Bound string
	// Global are the sessions that all may read, and only a Curator may write.
	Global  []string
	Curator bool
}

// Confined is a request that keeps to one session.
type Confined struct {
	// Session is the caller's, and Target the one whose records are meant. They
	// differ where a bound caller turns to global memory.
	Session, Target string
	// IDs are the records that the request names, as it spells them.
	IDs       []any
	Namespace string
	// Whole says that the request selects by nothing but the session.
	Whole bool
}

// survey is all that a request says about sessions.
type survey struct {
	ids []any
	// placed is what the session's places and the namespace say, and filtered
	// what the filter does.
	placed, others, filtered reach
	gaps                     bool
	filter                   map[string]any
}

// Confine checks a request's view, and changes it so that it keeps to the
// caller's session. The error is an [*adapters.Refusal].
func (r *Rule) Confine(view map[string]any, caller Caller) (*Confined, error) {
	if caller.Bound != "" && !isSession(caller.Bound) {
		return nil, adapters.Refuse(adapters.SessionRequired, "The session %q could stand for others too, so the call was not sent.", caller.Bound)
	}
	s, err := r.survey(view)
	if err != nil {
		return nil, err
	}
	confined, err := r.decide(s, caller)
	if err != nil {
		return nil, err
	}
	confined.Whole = len(s.ids) == 0 && r.selectsOnly(confined.Target, s, view)
	if caller.Bound != "" && !r.bind(view, s, confined.Target, caller.Bound) {
		return nil, adapters.Refuse(adapters.SessionRequired, "The call has no place for its session, so it was not sent. Name the session in %s.", r.Field)
	}
	if r.Namespace != nil {
		labels, _ := labelsOf(r.Namespace.values(view, 0)[0])
		confined.Namespace = strings.Join(labels, ".")
	}
	r.reveal(view)
	return confined, nil
}

// CheckDenied refuses a request that uses an option which the rule denies.
func (r *Rule) CheckDenied(view map[string]any) error {
	for _, denied := range r.Deny {
		if denied.True(view) {
			return adapters.Refuse(adapters.RouteDenied, "%s could reach other sessions' memory, so the call was not sent. Leave it out.", denied)
		}
	}
	return nil
}

func (r *Rule) survey(view map[string]any) (s survey, err error) {
	if err := r.CheckDenied(view); err != nil {
		return s, err
	}
	for _, records := range r.Records {
		s.ids = append(s.ids, records.All(view)...)
	}
	if slices.ContainsFunc(s.ids, func(id any) bool { return RecordID(id) == "" }) {
		return s, Unreadable("a record's id is neither text nor a number")
	}

	s.placed, s.gaps = readPlaces(inUse(r.Session, view), view, len(s.ids))
	s.others, _ = readPlaces(r.Others, view, 0)
	if r.Namespace != nil {
		if s.placed, err = r.readNamespace(view); err != nil {
			return s, err
		}
	}
	if r.Filter != nil {
		found := r.Filter.values(view, 0)
		var isObject bool
		if s.filter, isObject = found[0].(map[string]any); len(found) > 1 || found[0] != nil && !isObject {
			return s, Unreadable("its filter is not one object")
		}
		s.filtered = r.reach(s.filter)
	}
	if len(s.filter)+len(s.ids) == 0 && r.needsSelection() {
		return s, adapters.Refuse(adapters.RouteDenied, "The call could reach every record, so it was not sent. Give ids or a filter.")
	}
	return s, nil
}

// needsSelection reports whether a call with no ids and no filter is refused.
// Narrowing it would turn a client's mistake into "delete all that I have".
func (r *Rule) needsSelection() bool {
	if r.Access == Read {
		return r.Filter == nil && r.Session == nil && r.Namespace == nil && !r.ChecksOwners()
	}
	return r.Filter != nil || r.Session == nil && r.Namespace == nil
}

func readPlaces(places []Place, view map[string]any, records int) (whole reach, gaps bool) {
	var parts []reach
	for _, place := range places {
		for _, value := range place.values(view, records) {
			if value == nil || value == "" {
				gaps = true
			} else if part := oneOf(value); part.confined {
				parts = append(parts, part)
			} else {
				parts = append(parts, reach{named: part.named, loose: true})
			}
		}
	}
	whole = allOf(parts...)
	whole.confined = whole.confined && !gaps
	return whole, gaps
}

// decide says whose call it is, or why it is refused.
func (r *Rule) decide(s survey, caller Caller) (*Confined, error) {
	whole := allOf(s.placed, s.others, s.filtered)
	slices.Sort(whole.named)
	named := slices.Compact(whole.named)
	private := slices.DeleteFunc(slices.Clone(named), func(id string) bool { return slices.Contains(caller.Global, id) })
	// A write goes where its filter says, whatever session it stamps on records.
	confined := s.filtered.confined && (r.Access == Read || !s.gaps) || s.placed.confined && (r.Access == Read || len(s.filter) == 0)

	own := caller.Bound
	switch {
	case own != "":
		if s.placed.loose || s.others.loose || slices.ContainsFunc(private, func(id string) bool { return id != own }) {
			return nil, Mismatch(own, "names another session, or a wildcard")
		}
	case len(private) > 1:
		return nil, adapters.Refuse(adapters.SessionMismatch, "The call names several sessions, so it was not sent. Name only your own, in %s.", r.Field)
	case !confined || whole.loose:
		return nil, adapters.Refuse(adapters.SessionRequired,
			"The call does not keep to exactly one session, so it was not sent. Name your own in %s, with no wildcard, negation or alternative, "+
				"or send it in the Semel-Session header.", r.Field)
	default:
		own = slices.Concat(private, named)[0]
	}

	target := own
	if len(named) > 0 && !slices.Contains(named, own) && (r.Access != Read || confined) {
		target = named[0]
	}
	if r.Access != Read {
		if !caller.Curator && (len(private) < len(named) || slices.Contains(caller.Global, target)) {
			return nil, ReadOnly()
		}
		if len(named) > 1 {
			return nil, Mismatch(own, "writes to several sessions at once")
		}
	}
	return &Confined{Session: own, Target: target, IDs: s.ids}, nil
}

// bind fills the session in, and narrows the filter instead of trusting it.
func (r *Rule) bind(view map[string]any, s survey, target, own string) bool {
	ok := true
	if r.Namespace != nil && !s.placed.confined {
		ok = r.extendNamespace(view, target)
	}
	if s.gaps && (r.Access != Read || !s.filtered.confined) {
		for _, place := range inUse(r.Session, view) {
			_, filled := place.update(view, len(s.ids), func(value any) any {
				if value == nil || value == "" {
					return target
				}
				return value
			})
			ok = ok && filled && place[0].name != "path"
		}
	}

	// Records that are named by id alone are checked against the index instead.
	if r.Filter == nil || len(s.filter) == 0 && (len(s.ids) > 0 || s.placed.confined) {
		return ok
	}
	sessions := []string{target}
	if s.filtered.confined {
		sessions = slices.Compact(slices.Sorted(slices.Values(s.filtered.named)))
	} else if !s.placed.confined && r.Access == Read {
		sessions[0] = own
	}
	_, narrowed := r.Filter.update(view, 0, func(any) any { return r.narrowed(s.filter, sessions) })
	return ok && narrowed
}

// selectsOnly reports whether a request has no condition but its session.
func (r *Rule) selectsOnly(session string, s survey, view map[string]any) bool {
	if r.Filter != nil {
		body, _ := view["body"].(map[string]any)
		given := slices.DeleteFunc(slices.Collect(maps.Values(body)), func(member any) bool { return member == nil })
		return len(given) == 1 && len(s.filter) > 0 && onlyAbout(s.filter, r.Field, session)
	}
	query, _ := view["query"].(map[string]any)
	return view["body"] == nil && (len(query) == 0 || len(query) == 1 && query[r.Field] != nil)
}

func onlyAbout(part any, field, session string) bool {
	switch part := part.(type) {
	case []any:
		return len(part) == 1 && onlyAbout(part[0], field, session)
	case map[string]any:
		for name, member := range part {
			if !slices.Contains([]string{field, "$eq", "must", "key", "match", "value"}, name) || !onlyAbout(member, field, session) {
				return false
			}
		}
		return true
	default:
		return part == field || part == session
	}
}

// Mismatch refuses a call that reaches beyond its session. It never says whose
// the memory is.
func Mismatch(session, what string) *adapters.Refusal {
	return adapters.Refuse(adapters.SessionMismatch, "This is session %q, and the call %s. It was refused. Use only this session's memory.",
		session, what)
}

// ReadOnly refuses a write to global memory.
func ReadOnly() *adapters.Refusal {
	return adapters.Refuse(adapters.ReadOnlyMemory, "Global memory can only be read, so the call was not sent. Write to your own session instead.")
}

// Unreadable refuses a call that cannot be checked.
func Unreadable(why string) *adapters.Refusal {
	return adapters.Refuse(adapters.RouteDenied, "The call was not sent, because its session cannot be checked: %s. Mend the request.", why)
}
