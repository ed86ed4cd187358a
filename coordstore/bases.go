package coordstore

import (
	"sync"
	"time"

	"github.com/hashicorp/go-memdb"

	"github.com/semel-proxy/semel/policy"
)

const (
	basesTable = "bases"
	byReader   = "id"
	byAge      = "age"
	// baseOverhead is about what a row and its index nodes take. Charging it
	// bounds the number of rows along with their bytes.
	baseOverhead = 2 << 10
)

// Base is what one reader was last given of one document.
type Base struct {
	policy.Base
	Reading *policy.Reading
	// At is when the read began. Glance waits for the look-up that began with it,
	// and is nil if there was none.
	At     time.Time
	Glance func() Glance

	// ID is new with each read, and with each write that may have landed.
	ID string
	// Read is the ID of the real read that the base descends from, if any.
	Read string
	// Write is the digest of that write, and From the ID by which it was
	// identified, as a retry of it must be.
	Write, From string
}

// Reader names one base: a document, and who read it.
type Reader struct{ Key, Agent, Session string }

// Bases is one process's table of bases. When it is full, those that were
// stored longest ago go first. The zero value is ready, and safe for concurrent
// use. A base that it returns must not be changed.
type Bases struct {
	once sync.Once
	db   *memdb.MemDB
	// These belong to whoever has the write transaction.
	bytes int64
	clock uint64
}

type baseRow struct {
	Name string
	Age  uint64
	size int64
	base *Base
}

func (r Reader) name() string { return string(mustJSON([]string{r.Key, r.Agent, r.Session})) }

func (b *Bases) open() *memdb.MemDB {
	b.once.Do(func() {
		b.db = must(memdb.NewMemDB(&memdb.DBSchema{Tables: map[string]*memdb.TableSchema{basesTable: {
			Name: basesTable,
			Indexes: map[string]*memdb.IndexSchema{
				byReader: {Name: byReader, Unique: true, Indexer: &memdb.StringFieldIndex{Field: "Name"}},
				byAge:    {Name: byAge, Unique: true, Indexer: &memdb.UintFieldIndex{Field: "Age"}},
			},
		}}}))
	})
	return b.db
}

// Get returns nil if the reader has no base.
func (b *Bases) Get(reader Reader) *Base {
	if row, ok := must(b.open().Txn(false).First(basesTable, byReader, reader.name())).(*baseRow); ok {
		return row.base
	}
	return nil
}

// Update replaces a reader's base, which may be nil, with what next makes of it,
// and then drops bases until the table has at most limit bytes.
func (b *Bases) Update(reader Reader, limit int64, next func(*Base) *Base) {
	t := b.open().Txn(true)
	defer t.Commit()
	drop := func(row *baseRow) {
		must(0, t.Delete(basesTable, row))
		b.bytes -= row.size
	}

	name := reader.name()
	var base *Base
	if row, ok := must(t.First(basesTable, byReader, name)).(*baseRow); ok {
		base = row.base
		drop(row)
	}
	if base = next(base); base != nil {
		b.clock++
		row := &baseRow{Name: name, Age: b.clock, base: base}
		row.size = int64(baseOverhead + 3*len(name) + len(base.Body) + len(base.ETag) + base.Reading.Size())
		if row.size <= limit { // or it would only push all others out
			must(0, t.Insert(basesTable, row))
			b.bytes += row.size
		}
	}
	for b.bytes > limit {
		drop(must(t.First(basesTable, byAge)).(*baseRow))
	}
}

// must is for what only a fault of this package could make fail, as go-memdb
// does when it is used against its schema.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
