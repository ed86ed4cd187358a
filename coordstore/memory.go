package coordstore

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// The session index. Each entry stands under two keys, written together.
const (
	memoryByRecord  = root + "memory/records/"  // + record + "/" + store: a MemoryEntry
	memoryBySession = root + "memory/sessions/" // + session + "/" + record + "/" + store: the same

	// entriesPerTxn allows each entry two puts and a delete.
	entriesPerTxn = maxOps / 3
)

// MemoryRef names one record of a memory service.
type MemoryRef struct {
	Record string `json:"record"`
	// Store is the host, and the collection or namespace if it has them.
	Store string `json:"store"`
}

// MemoryEntry says whose a record is. It is kept until the record is deleted.
type MemoryEntry struct {
	MemoryRef
	Session string `json:"session"`
	// Agent and Call wrote the record. They are empty for one that was only
	// seen in a reply, and At is then when it was first seen.
	Agent string    `json:"agent_id,omitempty"`
	Call  string    `json:"call,omitempty"`
	At    time.Time `json:"at"`
	// ReservedUntil is set while a call that names the record is under way, and
	// the record is not known to exist.
	ReservedUntil time.Time `json:"reserved_until,omitzero"`

	Format   int `json:"format"`
	revision int64
}

// keyPart makes any text one bounded part of a key.
func keyPart(text string) string {
	if len(text) > 256 {
		digest := sha256.Sum256([]byte(text))
		return "#" + hex.EncodeToString(digest[:])
	}
	return url.PathEscape(text)
}

func (r MemoryRef) key() string { return keyPart(r.Record) + "/" + keyPart(r.Store) }

func (e *MemoryEntry) sessionKey() string {
	return memoryBySession + keyPart(e.Session) + "/" + e.key()
}

// decodeEntry returns nil for an absent key.
func decodeEntry(kv *mvccpb.KeyValue) (*MemoryEntry, error) {
	if kv == nil {
		return nil, nil
	}
	entry := &MemoryEntry{revision: kv.ModRevision}
	if err := json.Unmarshal(kv.Value, entry); err != nil {
		return nil, fmt.Errorf("reading %s: %w", kv.Key, err)
	}
	return entry, nil
}

// MemoryEntries returns the entry of each record, or nil where there is none.
func (s *Store) MemoryEntries(ctx context.Context, refs []MemoryRef) ([]*MemoryEntry, error) {
	entries := make([]*MemoryEntry, 0, len(refs))
	for batch := range slices.Chunk(refs, maxOps) {
		gets := make([]clientv3.Op, len(batch))
		for i, ref := range batch {
			gets[i] = clientv3.OpGet(memoryByRecord + ref.key())
		}
		reply, err := s.read(ctx, gets...)
		if err != nil {
			return nil, err
		}
		for i := range batch {
			entry, err := decodeEntry(found(reply, i))
			if err != nil {
				return nil, err
			}
			entries = append(entries, entry)
		}
	}
	return entries, nil
}

// MemoryChange returns what a record's entry is to be: the current one itself
// to leave it, or nil for none. It is asked again if another writer came first.
type MemoryChange func(ref MemoryRef, current *MemoryEntry) (*MemoryEntry, error)

// UpdateMemory changes the entries of distinct records. Each change is atomic,
// but after an error some may have been made.
func (s *Store) UpdateMemory(ctx context.Context, refs []MemoryRef, change MemoryChange) error {
	for batch := range slices.Chunk(refs, entriesPerTxn) {
		for done := false; !done; {
			var err error
			if done, err = s.tryMemoryUpdate(ctx, batch, change); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) tryMemoryUpdate(ctx context.Context, refs []MemoryRef, change MemoryChange) (done bool, err error) {
	entries, err := s.MemoryEntries(ctx, refs)
	if err != nil {
		return false, err
	}
	var t txn
	for i, current := range entries {
		next, err := change(refs[i], current)
		if err != nil {
			return false, err
		}
		if next != current {
			t.replaceEntry(refs[i], current, next)
		}
	}
	if t.then == nil {
		return true, nil
	}
	reply, err := s.commit(ctx, t)
	return err == nil && reply.Succeeded, err
}

func (t *txn) replaceEntry(ref MemoryRef, current, next *MemoryEntry) {
	key, revision := memoryByRecord+ref.key(), int64(0)
	if current != nil {
		revision = current.revision
		if next == nil || next.Session != current.Session {
			t.then = append(t.then, clientv3.OpDelete(current.sessionKey()))
		}
	}
	t.when = append(t.when, at(key, revision))
	if next == nil {
		t.then = append(t.then, clientv3.OpDelete(key))
		return
	}
	next.MemoryRef, next.Format = ref, format
	t.then = append(t.then, putJSON(key, next), putJSON(next.sessionKey(), next))
}

// Whose returns the entries of a record ID, in whichever stores have one.
func (s *Store) Whose(ctx context.Context, record string) ([]*MemoryEntry, error) {
	return s.entriesUnder(ctx, memoryByRecord+keyPart(record)+"/")
}

// SessionEntries returns the entries of a session's records.
func (s *Store) SessionEntries(ctx context.Context, session string) ([]*MemoryEntry, error) {
	return s.entriesUnder(ctx, memoryBySession+keyPart(session)+"/")
}

func (s *Store) entriesUnder(ctx context.Context, prefix string) ([]*MemoryEntry, error) {
	entries := []*MemoryEntry{}
	err := s.scanEntries(ctx, prefix, func(entry *MemoryEntry) { entries = append(entries, entry) })
	return entries, err
}

func (s *Store) scanEntries(ctx context.Context, prefix string, visit func(*MemoryEntry)) error {
	return s.scan(ctx, prefix, clientv3.GetPrefixRangeEnd(prefix), func(kv *mvccpb.KeyValue) (bool, error) {
		entry, err := decodeEntry(kv)
		if err == nil {
			visit(entry)
		}
		return true, err
	})
}
