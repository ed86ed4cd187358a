package memory

import (
	"slices"
	"strings"
)

// reveal makes a request ask for the owners of the records that it reads, since
// records without one would all be removed.
func (r *Rule) reveal(view map[string]any) {
	for _, found := range r.Reveal.All(view) {
		request, ok := found.(map[string]any)
		switch {
		case !ok:
		case r.Syntax == Chroma:
			if include, ok := request["include"].([]any); ok {
				request["include"] = including(include, "metadatas")
			}
		case r.Syntax == Qdrant && (r.Sparse || request["with_payload"] != nil):
			request["with_payload"] = r.withPayload(request["with_payload"])
		}
	}
}

func (r *Rule) withPayload(asked any) any {
	switch asked := asked.(type) {
	case []any:
		return including(asked, r.Field)
	case map[string]any:
		if include, ok := asked["include"].([]any); ok {
			asked["include"] = including(include, r.Field)
		}
		if exclude, ok := asked["exclude"].([]any); ok {
			asked["exclude"] = slices.DeleteFunc(exclude, func(item any) bool {
				name, _ := item.(string)
				return strings.HasPrefix(r.Field+".", name+".")
			})
		}
		return asked
	}
	if asked == true {
		return true
	}
	return []any{r.Field}
}

func including(list []any, name string) []any {
	if slices.Contains(list, any(name)) {
		return list
	}
	return append(list, name)
}
