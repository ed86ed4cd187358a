package memory

import (
	"slices"
	"strings"

	"github.com/semel-proxy/semel/adapters/jsondoc"
)

// Syntax is a language of filters.
type Syntax string

// The languages of filters. Any other value reads as Mem0 does: an object of
// fields that must all be equal.
const (
	Mem0         Syntax = "mem0"
	Mem0Platform Syntax = "mem0-platform"
	Chroma       Syntax = "chroma"
	Qdrant       Syntax = "qdrant"
)

// reach is what a filter says about sessions.
type reach struct {
	// named are the sessions that it asks for.
	named []string
	// confined says that it matches no record outside those.
	confined bool
	// loose says that it has a wildcard, a negation or some other test of the
	// session. Servers differ in what they make of that beside an equality.
	loose bool
}

func allOf(parts ...reach) (whole reach) {
	for _, part := range parts {
		whole.named = append(whole.named, part.named...)
		whole.confined, whole.loose = whole.confined || part.confined, whole.loose || part.loose
	}
	return whole
}

func anyOf(parts ...reach) reach {
	whole := allOf(parts...)
	whole.confined = len(parts) > 0 && !slices.ContainsFunc(parts, func(part reach) bool { return !part.confined })
	whole.loose = whole.loose || !whole.confined && len(whole.named) > 0
	return whole
}

// oneOf is the reach of "the session is this value, or one in this list".
func oneOf(value any) reach {
	return anyOf(each(value, func(item any) reach {
		if id, ok := textOf(item); ok && isSession(id) {
			return reach{named: []string{id}, confined: true}
		}
		return reach{loose: true}
	})...)
}

// each maps a list, or one item alone.
func each(value any, reachOf func(any) reach) (parts []reach) {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	for _, item := range items {
		parts = append(parts, reachOf(item))
	}
	return parts
}

// isSession reports whether text can only mean one session. Servers trim
// spaces, and some take * for any text.
func isSession(text string) bool {
	return text != "" && text == strings.TrimSpace(text) && !strings.Contains(text, "*")
}

// reach reads a filter.
func (r *Rule) reach(filter any) reach {
	switch r.Syntax {
	case Qdrant:
		return r.qdrantReach(filter)
	case Chroma:
		return r.objectReach(filter, "$and", "$or", "$eq", "$in")
	default:
		return r.objectReach(filter, "AND", "OR", "eq", "in")
	}
}

// objectReach reads a filter whose members are fields or connectives.
func (r *Rule) objectReach(filter any, and, or, equal, in string) reach {
	members, ok := filter.(map[string]any)
	if !ok {
		return r.unclear(filter)
	}
	inner := func(item any) reach { return r.objectReach(item, and, or, equal, in) }
	var parts []reach
	for name, value := range members {
		switch test, _ := value.(map[string]any); {
		case name == and:
			parts = append(parts, each(value, inner)...)
		case name == or:
			parts = append(parts, anyOf(each(value, inner)...))
		case name != r.Field:
			parts = append(parts, r.unclear(map[string]any{name: value}))
		case value != nil:
			parts = append(parts, oneOf(operand(test, value, equal, in)))
		}
	}
	return allOf(parts...)
}

func (r *Rule) qdrantReach(filter any) reach {
	members, _ := filter.(map[string]any)
	if test, ok := members["match"].(map[string]any); ok && len(members) == 2 && members["key"] == r.Field {
		return oneOf(operand(test, test, "value", "any"))
	}
	var parts []reach
	for name, value := range members {
		switch {
		case value == nil:
		case name == "must":
			parts = append(parts, each(value, r.qdrantReach)...)
		case name == "should":
			parts = append(parts, anyOf(each(value, r.qdrantReach)...))
		case name == "must_not" || name == "min_should":
			parts = append(parts, r.unclear(value))
		default:
			return r.unclear(filter) // some other condition
		}
	}
	return allOf(parts...)
}

// operand returns what a test with just one of the operators compares with.
func operand(test map[string]any, otherwise any, operators ...string) any {
	for _, operator := range operators {
		if value, ok := test[operator]; ok && len(test) == 1 {
			return value
		}
	}
	return otherwise
}

// unclear is the reach of a part that is not understood.
func (r *Rule) unclear(part any) reach {
	switch part := part.(type) {
	case []any:
		return allOf(each(part, r.unclear)...)
	case map[string]any:
		for name, member := range part {
			if strings.EqualFold(name, r.Field) || name == "key" && member == r.Field || r.unclear(member).loose {
				return reach{loose: true}
			}
		}
	}
	return reach{}
}

// narrowed returns a filter that matches only what the given one does within
// the sessions. The first session is the call's own.
func (r *Rule) narrowed(filter map[string]any, sessions []string) any {
	own := r.condition(sessions)
	if r.Syntax == Qdrant {
		if alone := map[string]any{"must": []any{own}}; len(filter) == 0 || jsondoc.Equal(filter, alone) {
			return alone
		}
		return map[string]any{"must": []any{own, filter}}
	}
	switch {
	case len(filter) == 0 || jsondoc.Equal(filter, own):
		return own
	case r.Syntax == Chroma:
		return map[string]any{"$and": []any{own, filter}}
	case r.Syntax == Mem0Platform:
		return map[string]any{"AND": []any{own, filter}}
	case len(sessions) == 1:
		filter[r.Field] = sessions[0] // this server wants it at the top
	}
	return filter
}

// condition matches the records of the sessions.
func (r *Rule) condition(sessions []string) map[string]any {
	list := make([]any, len(sessions))
	for i, session := range sessions {
		list[i] = session
	}
	switch one := len(list) == 1; {
	case r.Syntax == Qdrant && one:
		return map[string]any{"key": r.Field, "match": map[string]any{"value": list[0]}}
	case r.Syntax == Qdrant:
		return map[string]any{"key": r.Field, "match": map[string]any{"any": list}}
	case one:
		return map[string]any{r.Field: list[0]}
	case r.Syntax == Chroma:
		return map[string]any{r.Field: map[string]any{"$in": list}}
	default:
		return map[string]any{r.Field: map[string]any{"in": list}}
	}
}
