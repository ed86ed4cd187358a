package adapters

import (
	"maps"

	"github.com/semel-proxy/semel/adapters/jsondoc"
)

// Default is the value that an upstream assumes for a member that is left out.
type Default struct {
	Path  []string // through nested objects; never empty
	Value any      // a jsondoc value
}

// OmitDefaults returns a body less the members that only spell out a default,
// and whether there were any. The body is not changed.
func OmitDefaults(body any, defaults []Default) (_ any, omitted bool) {
	for _, d := range defaults {
		if shorter, ok := omit(body, d.Path, d.Value); ok {
			body, omitted = shorter, true
		}
	}
	return body, omitted
}

func omit(body any, path []string, value any) (any, bool) {
	object, _ := body.(map[string]any)
	member, ok := object[path[0]]
	if ok && len(path) > 1 {
		member, ok = omit(member, path[1:], value)
	} else {
		ok = ok && jsondoc.Equal(member, value)
	}
	if !ok {
		return body, false
	}
	object = maps.Clone(object)
	if object[path[0]] = member; len(path) == 1 {
		delete(object, path[0])
	}
	return object, true
}
