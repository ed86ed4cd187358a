package selector

import (
	"slices"

	"github.com/theory/jsonpath/spec"
)

// Tree is a set of places in a document, to be walked along with it. Nil is the
// empty set. Unlike a list of paths, it is never larger than the document.
type Tree struct {
	selected bool
	members  map[string]*Tree
	items    map[int]*Tree
}

// Find returns the places at which any selector finds something in any document.
func Find(selectors []Selector, documents ...any) (tree *Tree) {
	for _, s := range selectors {
		for _, document := range documents {
			if !s.IsZero() {
				tree = search{s.path.Query().Segments(), document}.add(tree, document, []int{0})
			}
		}
	}
	return tree
}

// Selected reports whether the tree's root is itself in the set.
func (t *Tree) Selected() bool { return t != nil && t.selected }

// Member returns the places within a member.
func (t *Tree) Member(name string) *Tree {
	if t == nil {
		return nil
	}
	return t.members[name]
}

// Item returns the places within an item.
func (t *Tree) Item(index int) *Tree {
	if t == nil {
		return nil
	}
	return t.items[index]
}

// search runs a selector as an automaton, which visits each value once. A state
// is the number of segments that have matched on the way to a value.
type search struct {
	segments []*spec.Segment
	root     any
}

func (s search) add(tree *Tree, value any, states []int) *Tree {
	if len(states) == 0 {
		return tree
	}
	var node Tree
	if tree != nil {
		node = *tree
	}
	node.selected = node.selected || slices.Contains(states, len(s.segments))
	var next []int
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			next = s.advance(next[:0], states, child{value: member, name: name})
			node.members = with(node.members, name, s.add(node.members[name], member, next))
		}
	case []any:
		for i, item := range value {
			next = s.advance(next[:0], states, child{value: item, index: i, length: len(value)})
			node.items = with(node.items, i, s.add(node.items[i], item, next))
		}
	}
	if !node.selected && node.members == nil && node.items == nil {
		return nil
	}
	if tree == nil {
		tree = new(Tree)
	}
	*tree = node
	return tree
}

func with[K comparable](children map[K]*Tree, key K, child *Tree) map[K]*Tree {
	if child == nil {
		return children
	}
	if children == nil {
		children = map[K]*Tree{}
	}
	children[key] = child
	return children
}

// child is a member, or an item of an array of that length.
type child struct {
	value         any
	name          string
	index, length int
}

// advance appends the states of a child. States are in ascending order.
func (s search) advance(next, states []int, c child) []int {
	for _, state := range states {
		if state == len(s.segments) {
			break
		}
		segment := s.segments[state]
		if segment.IsDescendant() {
			next = append(next, state)
		}
		if slices.ContainsFunc(segment.Selectors(), func(step spec.Selector) bool { return s.takes(step, c) }) {
			next = append(next, state+1)
		}
	}
	return slices.Compact(next)
}

func (s search) takes(step spec.Selector, c child) bool {
	switch step := step.(type) {
	case spec.Name:
		return c.length == 0 && string(step) == c.name
	case spec.Index:
		return c.length > 0 && (int(step) == c.index || int(step) == c.index-c.length)
	case spec.SliceSelector:
		lower, upper := step.Bounds(c.length)
		if step.Step() < 0 {
			return lower < c.index && c.index <= upper && (upper-c.index)%step.Step() == 0
		}
		return lower <= c.index && c.index < upper && (c.index-lower)%step.Step() == 0
	case *spec.FilterSelector:
		return step.Eval(c.value, s.root)
	default: // the wildcard
		return true
	}
}
