package merge

import (
	"maps"
	"strings"

	"github.com/semel-proxy/semel/adapters/jsondoc"
	"github.com/semel-proxy/semel/policy/internal/selector"
)

// MergePatch is [Rules.Merge] for a writer that sends only some members, as in
// RFC 7396. It returns the patch to send in its place.
func (r Rules) MergePatch(base any, patch map[string]any, theirs any) (merged any, conflicts []string) {
	mine := apply(base, patch)
	whole, conflicts := r.Merge(base, mine, theirs)
	if len(conflicts) > 0 {
		return nil, conflicts
	}
	if _, ok := whole.(map[string]any); !ok {
		return nil, []string{root}
	}
	return narrow(patch, mine, whole, false), nil
}

func apply(target, patch any) any {
	members, ok := patch.(map[string]any)
	if !ok {
		return patch
	}
	old, _ := target.(map[string]any)
	patched := make(map[string]any, len(old))
	maps.Copy(patched, old)
	for name, value := range members {
		if value != nil {
			patched[name] = apply(old[name], value)
		} else if old[name] != nil { // a null that is only restated is no change
			delete(patched, name)
		}
	}
	return patched
}

// narrow returns what a patch must say to reach merged instead of mine. Many
// servers replace a nested object whole, so it also restates what the other
// side changed in one.
func narrow(patch, mine, merged any, nested bool) any {
	if jsondoc.Equal(mine, merged) {
		return patch
	}
	named, isPatch := patch.(map[string]any)
	own, _ := mine.(map[string]any)
	wanted, isObject := merged.(map[string]any)
	if !isPatch || !isObject {
		return merged
	}
	narrowed := make(map[string]any, len(named))
	for _, name := range names(named, wanted) {
		before, after := member(own, name), member(wanted, name)
		switch part, isNamed := named[name]; {
		case after == absent{} && before != absent{}: // the other side removed it
		case isNamed:
			narrowed[name] = narrow(part, before, after, true)
		case nested && !jsondoc.Equal(before, after):
			narrowed[name] = after
		}
	}
	return narrowed
}

// Overlaps returns the places at which an RFC 6902 patch, made for base, touches
// what has changed since. With none, it can be sent as it is.
func (r Rules) Overlaps(base any, operations []any, theirs any) (conflicts []string) {
	p := r.resolve(base, theirs)
	for _, each := range operations {
		operation, _ := each.(map[string]any)
		target, ok := operation["path"].(string)
		if !ok {
			return []string{root}
		}
		pointers := []string{target}
		if from, ok := operation["from"].(string); ok {
			pointers = append(pointers, from)
		}
		for _, pointer := range pointers {
			if path, changed := p.touches(pointer, base, theirs); changed {
				conflicts = append(conflicts, path)
			}
		}
	}
	return conflicts
}

// touches follows a JSON Pointer as far as both documents are objects.
func (p *places) touches(pointer string, base, theirs any) (path string, changed bool) {
	path = root
	steps := strings.Split(pointer, "/")[1:]
	for i, step := range steps {
		if _, isArray := theirs.([]any); isArray && step == "-" && i == len(steps)-1 && p.appends[path] {
			return path, false
		}
		old, wasObject := base.(map[string]any)
		now, isObject := theirs.(map[string]any)
		if !wasObject || !isObject || p.ignored[path] {
			break
		}
		name := strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")
		path, base, theirs = selector.Member(path, name), member(old, name), member(now, name)
	}
	return path, !p.same(path, base, theirs)
}
