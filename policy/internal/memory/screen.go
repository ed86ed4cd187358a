package memory

import (
	"errors"
	"slices"
	"strings"

	"github.com/semel-proxy/semel/policy/internal/selector"
)

// Holder is a part of a reply that holds records. One of List, One and Table is set.
type Holder struct {
	List, One selector.Selector
	// Table finds an object whose Columns are parallel lists, or lists of such
	// lists. A record is then an object of one value from each.
	Table   selector.Selector
	Columns []string
	// ID and Owner select within a record, and the first Owner that is there
	// counts. With none, the records are ones that the call itself has made.
	ID    selector.Selector
	Owner []selector.Selector
}

// Screening is what a reply held.
type Screening struct {
	Kept, Removed []Record
	// Withheld says that the reply was one foreign record, so nothing is left.
	Withheld bool
}

// ChecksOwners reports whether Screen can tell a foreign record in a reply.
func (r *Rule) ChecksOwners() bool {
	return slices.ContainsFunc(r.Reply, func(h Holder) bool { return len(h.Owner) > 0 })
}

// Screen removes from a view's result the records whose owner is not allowed.
// It fails if the result has none of the shapes that the rule knows.
func (r *Rule) Screen(view map[string]any, allowed func(owner string) bool) (Screening, error) {
	s := screener{rule: r, allowed: allowed}
	for _, holder := range r.Reply {
		s.holder = holder
		holder.List.Replace(view, s.list)
		for _, record := range holder.One.All(view) {
			if _, isObject := record.(map[string]any); isObject {
				s.recognised, s.Withheld = true, !s.keep(record) || s.Withheld
			}
		}
		for _, found := range holder.Table.All(view) {
			if table, ok := found.(map[string]any); ok && !s.table(table) {
				return s.Screening, errors.New("its columns differ in length")
			}
		}
	}
	if empty, isObject := view["result"].(map[string]any); !s.recognised && r.ChecksOwners() && view["result"] != nil && (!isObject || len(empty) > 0) {
		return s.Screening, errors.New("its records are not where the policy says")
	}
	return s.Screening, nil
}

type screener struct {
	Screening
	rule       *Rule
	holder     Holder
	allowed    func(string) bool
	recognised bool
}

func (s *screener) keep(item any) bool {
	id, _ := s.holder.ID.Value(item)
	record := Record{ID: RecordID(id)}
	var owner any
	for i := 0; owner == nil && i < len(s.holder.Owner); i++ {
		owner, _ = s.holder.Owner[i].Value(item)
	}
	if s.rule.Namespace == nil {
		record.Owner, _ = textOf(owner)
	} else if labels, _ := labelsOf(owner); len(labels) > s.rule.Segment {
		record.Owner, record.Namespace = labels[s.rule.Segment], strings.Join(labels, ".")
	}

	if len(s.holder.Owner) == 0 || record.Owner != "" && s.allowed(record.Owner) {
		s.Kept = append(s.Kept, record)
		return true
	}
	s.Removed = append(s.Removed, record)
	return false
}

func (s *screener) list(found any) any {
	items, ok := found.([]any)
	if !ok {
		return found
	}
	s.recognised = true
	return slices.DeleteFunc(items, func(item any) bool { return !s.keep(item) })
}

// table drops each foreign row from every column, and reports whether the
// columns lined up.
func (s *screener) table(table map[string]any) bool {
	columns := map[string][]any{}
	first, ok := table[s.holder.Columns[0]].([]any)
	if !ok {
		return true // not a table, and so not recognised
	}
	s.recognised = true
	for _, name := range s.holder.Columns {
		if column, _ := table[name].([]any); table[name] != nil && len(column) != len(first) {
			return false
		} else if column != nil {
			columns[name] = column
		}
	}

	kept := 0
	for i := range first {
		row := make(map[string]any, len(columns))
		for name, column := range columns {
			row[name] = column[i]
		}
		// A query's answer has one table for each of its questions.
		if _, nested := first[i].([]any); nested && !s.table(row) {
			return false
		} else if !nested && !s.keep(row) {
			continue
		}
		for name, column := range columns {
			column[kept] = row[name]
		}
		kept++
	}
	for name, column := range columns {
		table[name] = column[:kept]
	}
	return true
}
