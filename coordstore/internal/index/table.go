// Package index keeps a few short values for each of very many keys, and finds
// the newest keys that match.
//
// A [Table] is a go-memdb table whose objects are packed blocks of rows. A radix
// node for each row and each index would cost several times the row itself, and
// a search for part of a value would have to visit them all.
//
// A Table is safe for concurrent use. Each query sees one snapshot, and holds
// up no writer.
package index

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/go-memdb"
)

// Field is the place of one value in an entry. All but [Key] are the caller's to name.
type Field int

const (
	// Key is the field that identifies an entry. It must not be empty.
	Key Field = 0
	// Width is how many fields an entry has.
	Width = 18

	blocks = "blocks"
	byLast = "id"
)

// Entry is what a table keeps for one key.
type Entry struct {
	At     int64 // what listings are ordered by
	Count  int
	Values [Width]string
}

// Table is a set of entries.
type Table struct{ db *memdb.MemDB }

// New returns an empty table.
func New() *Table {
	return &Table{must(memdb.NewMemDB(&memdb.DBSchema{Tables: map[string]*memdb.TableSchema{
		blocks: {Name: blocks, Indexes: map[string]*memdb.IndexSchema{
			byLast: {Name: byLast, Unique: true, Indexer: &memdb.StringFieldIndex{Field: "Last"}},
		}},
	}}))}
}

// Apply makes all the changes at once. A nil entry deletes its key.
func (t *Table) Apply(changes map[string]*Entry) {
	txn := t.db.Txn(true)
	defer txn.Commit()
	for keys := slices.Sorted(maps.Keys(changes)); len(keys) > 0; {
		// A block takes the keys up to its last, and the last block all the rest.
		taken := len(keys)
		home, _ := must(txn.LowerBound(blocks, byLast, keys[0])).Next().(*block)
		if home != nil {
			taken, _ = slices.BinarySearch(keys, home.Last+"\x00")
		} else {
			home, _ = must(txn.Last(blocks, byLast)).(*block)
		}
		var entries []Entry
		if home != nil {
			entries = home.unpack()
			check(txn.Delete(blocks, home))
		}
		for _, b := range split(merge(entries, keys[:taken], changes)) {
			check(txn.Insert(blocks, b))
		}
		keys = keys[taken:]
	}
}

// merge returns sorted entries with the changes to some sorted keys.
func merge(entries []Entry, keys []string, changes map[string]*Entry) []Entry {
	merged := make([]Entry, 0, len(entries)+len(keys))
	for _, key := range keys {
		at, found := slices.BinarySearchFunc(entries, key, func(e Entry, key string) int { return strings.Compare(e.Values[Key], key) })
		merged, entries = append(merged, entries[:at]...), entries[at:]
		if found {
			entries = entries[1:]
		}
		if entry := changes[key]; entry != nil {
			merged = append(merged, *entry)
			merged[len(merged)-1].Values[Key] = key
		}
	}
	return append(merged, entries...)
}

func (t *Table) blocks() iter.Seq[*block] {
	return func(yield func(*block) bool) {
		all := must(t.db.Txn(false).Get(blocks, byLast))
		for b := all.Next(); b != nil && yield(b.(*block)); {
			b = all.Next()
		}
	}
}

// check and must are for go-memdb's errors, which only a wrong schema can cause.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
