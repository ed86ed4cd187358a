package coordstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/semel-proxy/semel/adapters"
)

// errOvertaken says that a compare failed: read again, and decide again.
var errOvertaken = errors.New("overtaken by another writer")

// change is a transition, with what is written in the same transaction.
type change struct {
	next   func(Record) (Record, error)
	beside []clientv3.Op
	when   []clientv3.Cmp // must hold too
	// handles are put beside it. Until a try has failed, no undo is taken to have tried them.
	handles []string
	retried bool
}

// settling is a change that also stores a settlement's response and handles.
func (s *Store) settling(id string, settlement Settlement, next func(Record) (Record, error)) change {
	c := change{next: next, beside: s.putParameters(id, settlement.Parameters)}
	if settlement.Response != nil {
		c.beside = append(c.beside, s.putResponse(id, *settlement.Response, settlement.Limit))
	}
	c.handles = slices.Compact(slices.Sorted(slices.Values(settlement.Handles))) // etcd refuses to put one key twice
	for _, handle := range c.handles {
		c.beside = append(c.beside, clientv3.OpPut(handlesPrefix+handle, id))
	}
	return c
}

// update commits a change, starting from the record as it was last seen.
func (s *Store) update(ctx context.Context, record *Record, c change) (*Record, error) {
	for {
		next, err := s.transit(ctx, record, c)
		if !errors.Is(err, errOvertaken) {
			return next, err
		}
		c.retried = true
		if record, err = s.record(ctx, record.ID); err != nil {
			return nil, err
		}
	}
}

// transit commits a change if the record is still as it was read.
func (s *Store) transit(ctx context.Context, record *Record, c change) (*Record, error) {
	next, err := c.next(*record)
	if errors.Is(err, errNoChange) {
		return record, nil
	}
	if err != nil {
		return nil, err
	}
	t := txn{when: slices.Clone(c.when), then: slices.Clone(c.beside)}
	if !c.retried {
		t.when = append(t.when, unmarked(record, c.handles)...)
	} else if err := s.addEarlyUndos(ctx, &t, &next, c.handles); err != nil {
		return nil, err
	}
	t.replace(record, &next)
	if record.Status == Failed && next.Status != Failed {
		if err := s.addRevival(ctx, &t, &next); err != nil {
			return nil, err
		}
	}
	if record.Status != next.Status {
		if err := s.addOriginals(ctx, &t, &next); err != nil {
			return nil, err
		}
	}

	reply, err := s.commit(ctx, t)
	if err != nil {
		return nil, err
	}
	if !reply.Succeeded {
		return nil, errOvertaken
	}
	next.Revision = reply.Header.Revision
	return &next, nil
}

// replace adds the fenced write of a record to the transaction.
func (t *txn) replace(read, next *Record) {
	t.when = append(t.when, at(callsPrefix+read.ID, read.Revision))
	t.then = append(t.then, putJSON(callsPrefix+read.ID, next))
}

// record reads a record as it is stored.
func (s *Store) record(ctx context.Context, id string) (*Record, error) {
	reply, err := s.read(ctx, clientv3.OpGet(callsPrefix+id))
	if err != nil {
		return nil, err
	}
	if found(reply, 0) == nil {
		return nil, fmt.Errorf("call %q: %w", id, ErrNotFound)
	}
	return decodeRecord(found(reply, 0))
}

// recordGets are the reads that sight takes the reply to.
func recordGets(id string) []clientv3.Op {
	return []clientv3.Op{clientv3.OpGet(callsPrefix + id), clientv3.OpGet(resultsPrefix + id)}
}

// sight decodes a record and its response, and checks that a running call has
// someone to settle it. It may return errOvertaken.
func (s *Store) sight(ctx context.Context, reply *clientv3.TxnResponse) (*sighting, error) {
	record, err := decodeRecord(found(reply, 0))
	if err != nil || record == nil {
		return &sighting{}, err
	}
	if record, err = s.abandonIfOrphaned(ctx, record); err != nil {
		return nil, err
	}
	seen := &sighting{prior: record, response: adapters.Response{Partial: true}}
	if !record.Released {
		if seen.undos, err = s.undos(ctx, record.Undos); err != nil {
			return nil, err
		}
	}
	if kv := found(reply, 1); kv != nil {
		seen.response, err = s.openResponse(kv)
	} else if record.Result != nil {
		seen.response.Result = *record.Result
	}
	return seen, err
}

// abandonIfOrphaned makes a running call unknown if its owner's lease has
// ended, or it has no owner and its time is up. It may return errOvertaken.
func (s *Store) abandonIfOrphaned(ctx context.Context, record *Record) (*Record, error) {
	if record.Status != Running || record.Owner == "" && time.Now().Before(record.Deadline) {
		return record, nil
	}
	if record.Owner != "" {
		reply, err := s.read(ctx, clientv3.OpGet(ownersPrefix+record.Owner))
		if err != nil || found(reply, 0) != nil {
			return record, err
		}
	}
	return s.transit(ctx, record, change{next: func(r Record) (Record, error) { return abandon(r, time.Now()) }})
}

// inspect reads a record and its response as they truly stand.
func (s *Store) inspect(ctx context.Context, id string) (*sighting, error) {
	for {
		reply, err := s.read(ctx, recordGets(id)...)
		if err != nil {
			return nil, err
		}
		if found(reply, 0) == nil {
			return nil, fmt.Errorf("call %q: %w", id, ErrNotFound)
		}
		if seen, err := s.sight(ctx, reply); !errors.Is(err, errOvertaken) {
			return seen, err
		}
	}
}
