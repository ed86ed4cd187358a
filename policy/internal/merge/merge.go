// Package merge brings together two changes that were made, apart, to one JSON
// document.
//
// The base is what a writer read, "mine" is what it wants to write, and
// "theirs" is what the document has become meanwhile. A place that one side
// changed takes that side's value. A place that both changed is a conflict,
// even if both chose the same value: two agents that each turn 5 into 6 meant
// 7. Objects are merged member by member. An array is one value, because an
// index does not say which item is meant. [Rules] make exceptions.
//
// All functions are pure, and change none of the jsondoc values that they get.
package merge

import (
	"maps"
	"slices"

	"github.com/semel-proxy/semel/adapters/jsondoc"
	"github.com/semel-proxy/semel/policy/internal/selector"
)

// Rules select the places that are merged in a way of their own.
type Rules struct {
	// Ignore never counts as changed, and never conflicts.
	Ignore []selector.Selector
	// Counters are numbers whose changes add up.
	Counters []selector.Selector
	// Appends are arrays that keep the new items of both sides.
	Appends []selector.Selector
}

const root = "$"

// absent stands for a member that an object lacks, which is not null.
type absent struct{}

// places are the rules, resolved against the documents at hand.
type places struct {
	ignored, counters, appends map[string]bool
	conflicts                  []string
}

func (r Rules) resolve(documents ...any) *places {
	find := func(selectors []selector.Selector) map[string]bool {
		found := map[string]bool{}
		for _, s := range selectors {
			for _, document := range documents {
				for _, path := range s.Paths(document) {
					found[path] = true
				}
			}
		}
		return found
	}
	return &places{ignored: find(r.Ignore), counters: find(r.Counters), appends: find(r.Appends)}
}

// Changed returns the JSONPaths at which two documents differ, in order.
func (r Rules) Changed(before, after any) []string {
	return r.resolve(before, after).changed(nil, root, before, after)
}

func (p *places) changed(found []string, path string, before, after any) []string {
	old, wasObject := before.(map[string]any)
	now, isObject := after.(map[string]any)
	switch {
	case p.same(path, before, after):
		return found
	case !wasObject || !isObject:
		return append(found, path)
	}
	for _, name := range names(old, now) {
		found = p.changed(found, selector.Member(path, name), member(old, name), member(now, name))
	}
	return found
}

// Merge returns theirs with the changes from base to mine made to it. If there
// are conflicts, it returns their JSONPaths instead.
func (r Rules) Merge(base, mine, theirs any) (merged any, conflicts []string) {
	p := r.resolve(base, mine, theirs)
	if merged = p.merge(root, base, mine, theirs); len(p.conflicts) > 0 {
		return nil, p.conflicts
	}
	return merged, nil
}

func (p *places) merge(path string, base, mine, theirs any) any {
	switch {
	case jsondoc.Equal(base, mine):
		return theirs
	case jsondoc.Equal(base, theirs), p.ignored[path]:
		return mine
	}
	if merged, ok := p.combine(path, base, mine, theirs); ok {
		return merged
	}
	switch {
	case p.same(path, base, mine):
		return theirs
	case !p.same(path, base, theirs):
		p.conflicts = append(p.conflicts, path)
	}
	return mine
}

// combine merges a place that both sides changed, if it is of a kind that can be.
func (p *places) combine(path string, base, mine, theirs any) (any, bool) {
	if p.counters[path] {
		return sum(base, mine, theirs)
	}
	if b, m, t, ok := all[map[string]any](base, mine, theirs); ok {
		merged := make(map[string]any, len(t))
		for _, name := range names(b, m, t) {
			value := p.merge(selector.Member(path, name), member(b, name), member(m, name), member(t, name))
			if value != (absent{}) {
				merged[name] = value
			}
		}
		return merged, true
	}
	if b, m, t, ok := all[[]any](base, mine, theirs); ok {
		return p.combineArrays(path, b, m, t)
	}
	return nil, false
}

func (p *places) combineArrays(path string, base, mine, theirs []any) (any, bool) {
	keeps := func(side []any) bool { return len(side) >= len(base) && p.same(path, base, side[:len(base)]) }
	onlyCounted := func(side []any) bool { return equalBut(path, base, side, p.ignored, p.counters) }
	switch {
	case p.appends[path] && keeps(mine):
		return append(slices.Clip(theirs), mine[len(base):]...), true
	case p.appends[path] && keeps(theirs):
		return append(slices.Clip(mine), theirs[len(base):]...), true
	case len(base) > 0 && onlyCounted(mine) && onlyCounted(theirs):
		// No item has moved, so an index does say which is meant.
		merged := make([]any, len(base))
		for i := range base {
			merged[i] = p.merge(selector.Item(path, i), base[i], mine[i], theirs[i])
		}
		return merged, true
	default:
		return nil, false
	}
}

// all asserts the type of three values, of which the base may be absent or
// null, as many servers write an empty list.
func all[T any](base, mine, theirs any) (b, m, t T, ok bool) {
	b, baseIs := base.(T)
	m, mineIs := mine.(T)
	t, theirsIs := theirs.(T)
	return b, m, t, (baseIs || base == absent{} || base == nil) && mineIs && theirsIs
}

// same reports whether two values differ only in what is ignored.
func (p *places) same(path string, a, b any) bool {
	if len(p.ignored) == 0 {
		return jsondoc.Equal(a, b)
	}
	return equalBut(path, a, b, p.ignored, nil)
}

func equalBut(path string, a, b any, ignored, counters map[string]bool) bool {
	if ignored[path] || counters[path] && isCount(a) && isCount(b) {
		return true
	}
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && !slices.ContainsFunc(names(a, b), func(name string) bool {
			return !equalBut(selector.Member(path, name), member(a, name), member(b, name), ignored, counters)
		})
	case []any:
		b, ok := b.([]any)
		ok = ok && len(a) == len(b)
		for i := 0; ok && i < len(a); i++ {
			ok = equalBut(selector.Item(path, i), a[i], b[i], ignored, counters)
		}
		return ok
	default:
		return jsondoc.Equal(a, b)
	}
}

func member(object map[string]any, name string) any {
	if value, ok := object[name]; ok {
		return value
	}
	return absent{}
}

// names returns the names that any of the objects has, in order.
func names(objects ...map[string]any) []string {
	var found []string
	for _, object := range objects {
		found = slices.AppendSeq(found, maps.Keys(object))
	}
	slices.Sort(found)
	return slices.Compact(found)
}
