package selector

import (
	"slices"

	"github.com/theory/jsonpath"
	"github.com/theory/jsonpath/spec"
)

// Replace puts change(value) in place of each value that the selector finds,
// innermost first. It changes the document, but never replaces its root.
func (s Selector) Replace(document any, change func(any) any) { ReplaceAll(document, change, s) }

// ReplaceAll is [Selector.Replace] for all that several selectors find.
func ReplaceAll(document any, change func(any) any, selectors ...Selector) {
	var found jsonpath.LocatedNodeList
	for _, s := range selectors {
		found = append(found, s.locate(document)...)
	}
	found.Sort()
	found = slices.CompactFunc(found, func(a, b *spec.LocatedNode) bool { return a.Path.Compare(b.Path) == 0 })
	for _, node := range slices.Backward(found) {
		if len(node.Path) == 0 {
			continue
		}
		last := len(node.Path) - 1
		put(walk(document, node.Path[:last]), node.Path[last], change(node.Node))
	}
}

// Remove takes all that the selectors find out of the document. Each sees the
// document as it was, so an index means the same in all of them.
func Remove(document any, selectors ...Selector) {
	var paths []spec.NormalizedPath
	for _, s := range selectors {
		paths = slices.AppendSeq(paths, s.locate(document).Paths())
	}
	for _, path := range paths {
		if last := len(path) - 1; last >= 0 {
			put(walk(document, path[:last]), path[last], removed{})
		}
	}
	if len(paths) > 0 {
		sweep(document)
	}
}

// removed marks a place until the sweep, so that no index shifts meanwhile.
type removed struct{}

func sweep(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			if member == (removed{}) {
				delete(value, name)
			} else {
				value[name] = sweep(member)
			}
		}
	case []any:
		kept := value[:0]
		for _, item := range value {
			if item != (removed{}) {
				kept = append(kept, sweep(item))
			}
		}
		return kept
	}
	return value
}

// Parents returns the objects that hold, or would hold, the member with which
// the selector ends, and that member's name. Objects that are missing on the
// way to it are added to the document.
func (s Selector) Parents(document any) (objects []map[string]any, name string) {
	parent, name, ok := s.Parent()
	if !ok {
		return nil, ""
	}
	holders, own := parent.Parents(document)
	for _, holder := range holders {
		if _, present := holder[own]; !present {
			holder[own] = map[string]any{}
		}
	}
	for _, value := range parent.All(document) {
		if object, ok := value.(map[string]any); ok {
			objects = append(objects, object)
		}
	}
	return objects, name
}

// walk returns nil if the path leads nowhere.
func walk(value any, path spec.NormalizedPath) any {
	for _, step := range path {
		switch container := value.(type) {
		case map[string]any:
			value = container[string(step.(spec.Name))]
		case []any:
			value = container[step.(spec.Index)]
		default:
			return nil
		}
	}
	return value
}

func put(container any, step spec.NormalSelector, value any) {
	switch container := container.(type) {
	case map[string]any:
		container[string(step.(spec.Name))] = value
	case []any:
		container[step.(spec.Index)] = value
	}
}
