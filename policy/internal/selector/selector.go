// Package selector finds and changes parts of jsondoc values, by RFC 9535
// JSONPath. What it finds comes in the same order every time, so that it can
// be hashed.
package selector

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/theory/jsonpath"
	"github.com/theory/jsonpath/spec"
)

// Selector is a parsed JSONPath. The zero value selects nothing. It is safe
// for concurrent use.
type Selector struct {
	text     string
	path     *jsonpath.Path
	singular bool
}

// Parse reads a JSONPath.
func Parse(text string) (Selector, error) {
	path, err := jsonpath.Parse(strings.TrimSpace(text))
	if err != nil {
		return Selector{}, fmt.Errorf(`%q is not a JSONPath such as $.body.id or $.headers["x-id"]: %w`, text, err)
	}
	return Selector{text: text, path: path, singular: path.Query().Singular() != nil}, nil
}

// UnmarshalText is [Parse].
func (s *Selector) UnmarshalText(text []byte) (err error) {
	*s, err = Parse(string(text))
	return err
}

// String returns the selector as it was written.
func (s Selector) String() string { return s.text }

// IsZero reports whether the selector is the zero value.
func (s Selector) IsZero() bool { return s.path == nil }

// Names returns the member names with which the selector begins, and whether
// they are all of it: $.a.b gives a, b and true, and $.a[0].b gives a and false.
func (s Selector) Names() (names []string, whole bool) {
	if s.IsZero() {
		return nil, false
	}
	for _, segment := range s.path.Query().Segments() {
		name, ok := nameOf(segment)
		if !ok {
			return names, false
		}
		names = append(names, name)
	}
	return names, true
}

// Parent splits a selector that ends in a member's name.
func (s Selector) Parent() (parent Selector, name string, ok bool) {
	if s.IsZero() || len(s.path.Query().Segments()) == 0 {
		return Selector{}, "", false
	}
	segments := s.path.Query().Segments()
	name, ok = nameOf(segments[len(segments)-1])
	query := spec.Query(true, segments[:len(segments)-1]...)
	return Selector{text: query.String(), path: jsonpath.New(query), singular: query.Singular() != nil}, name, ok
}

func nameOf(segment *spec.Segment) (string, bool) {
	if segment.IsDescendant() || len(segment.Selectors()) != 1 {
		return "", false
	}
	name, ok := segment.Selectors()[0].(spec.Name)
	return string(name), ok
}

// singularQuery matches a query of names and indexes, as the library spells one.
var singularQuery = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$(\[("(\\.|[^"\\])*"|-?\d+)\])+`) })

// Operands returns what the selector's filters take from the document's root:
// $.b[0] for $.a[?@.x == $.b[0]].
func (s Selector) Operands() (operands []Selector) {
	for _, text := range singularQuery().FindAllString(s.path.String()[1:], -1) {
		if operand, err := Parse(text); err == nil {
			operands = append(operands, operand)
		}
	}
	return operands
}

// All returns every value that the selector finds.
func (s Selector) All(document any) []any {
	if s.singular {
		return s.path.Select(document)
	}
	return slices.Collect(s.locate(document).Nodes())
}

// Value returns the one value that a selector such as $.a[0] finds, or an array
// of those that a selector such as $.a[*] finds. Null counts as not found.
func (s Selector) Value(document any) (any, bool) {
	found := s.All(document)
	switch {
	case !slices.ContainsFunc(found, func(value any) bool { return value != nil }):
		return nil, false
	case s.singular:
		return found[0], true
	default:
		return found, true
	}
}

// Text returns what the selector finds, if that is one string or number, and
// otherwise "".
func (s Selector) Text(document any) string {
	if found := s.All(document); len(found) == 1 {
		switch value := found[0].(type) {
		case string:
			return value
		case json.Number:
			return string(value)
		}
	}
	return ""
}

// True reports whether the selector finds something other than false or null.
func (s Selector) True(document any) bool {
	return slices.ContainsFunc(s.All(document), func(value any) bool { return value != nil && value != false })
}

func (s Selector) locate(document any) jsonpath.LocatedNodeList {
	if s.IsZero() {
		return nil
	}
	found := s.path.SelectLocated(document)
	found.Sort()
	return found
}

// Member returns the selector for a member of what parent selects, in the
// shortest spelling.
func Member(parent, name string) string {
	plain := name != "" && !strings.ContainsAny(name[:1], "0123456789") && !strings.ContainsFunc(name, func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
	if plain {
		return parent + "." + name
	}
	quoted, _ := json.Marshal(name) // a string always marshals
	return parent + "[" + string(quoted) + "]"
}

// Item returns the selector for an item of what parent selects.
func Item(parent string, index int) string { return parent + "[" + strconv.Itoa(index) + "]" }
