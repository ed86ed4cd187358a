package coordstore

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/semel-proxy/semel/policy"
)

// turn elects the sweeper: whoever replaces it once it is due has the next
// round. It needs no lease, so it also works for processes that live a moment.
// Two rounds that overlap do no harm, since every delete compares.
type turn struct {
	Format int       `json:"format"`
	Due    time.Time `json:"due"`
	history

	revision int64
}

// Maintain takes this process's share in sweeping and compacting, until ctx
// ends. Records younger than retention are not looked at.
func (s *Store) Maintain(ctx context.Context, retention func() time.Duration) {
	for delay := 500 * time.Millisecond; pause(ctx, delay); {
		interval := min(max(retention()/4, time.Second), time.Minute)
		due, err := s.round(ctx, retention(), interval)
		if err != nil && ctx.Err() == nil {
			s.log.Warn("the ledger was not swept", "error", err)
		}
		if delay = min(time.Until(due), interval); delay <= 0 {
			delay = interval
		}
	}
}

// round sweeps if this process wins the turn, and returns when the next is due.
func (s *Store) round(ctx context.Context, retention, interval time.Duration) (time.Time, error) {
	last, err := s.lastTurn(ctx)
	if err != nil || time.Now().Before(last.Due) {
		return last.Due, err
	}
	began := time.Now()
	usage, _ := s.Usage(ctx) // without it, the store counts as small
	// It is decided with the turn, so that a compaction that outlasts the turn is not begun again.
	var compact bool
	last.history, compact = last.next(began, usage.InUse)
	mine, err := s.takeTurn(ctx, last, began.Add(interval))
	// A full store takes no write, and needs its sweep all the more.
	if errors.Is(err, errOvertaken) {
		return mine.Due, nil
	} else if err != nil && !errors.Is(err, rpctypes.ErrNoSpace) {
		return mine.Due, err
	}

	if err = s.sweep(ctx, began, retention); compact {
		err = errors.Join(err, s.compact(ctx, last.revision))
	}
	err = errors.Join(err, s.relieve(ctx))
	if rest := 10 * time.Since(began); rest > interval {
		mine, _ = s.takeTurn(ctx, mine, time.Now().Add(min(rest, 10*interval))) // or the next round comes early
	}
	return mine.Due, err
}

func (s *Store) lastTurn(ctx context.Context) (last turn, err error) {
	reply, err := s.read(ctx, clientv3.OpGet(sweeperKey))
	if err != nil || found(reply, 0) == nil {
		return last, err
	}
	last.revision = found(reply, 0).ModRevision
	return last, json.Unmarshal(found(reply, 0).Value, &last)
}

func (s *Store) takeTurn(ctx context.Context, last turn, due time.Time) (turn, error) {
	next := turn{Format: format, Due: due, history: last.history}
	reply, err := s.commit(ctx, txn{when: []clientv3.Cmp{at(sweeperKey, last.revision)}, then: []clientv3.Op{putJSON(sweeperKey, next)}})
	if err != nil {
		return next, err
	}
	if !reply.Succeeded {
		return next, errOvertaken
	}
	next.revision = reply.Header.Revision
	return next, nil
}

// sweep deletes all that has outlived its retention.
func (s *Store) sweep(ctx context.Context, now time.Time, retention time.Duration) error {
	horizon := idAt(now.Add(-retention))
	strays := eventsPrefix + noCall + "/"
	_, err := s.commit(ctx, txn{then: []clientv3.Op{clientv3.OpDelete(strays, clientv3.WithRange(strays+horizon))}})
	return errors.Join(err,
		s.sweepTexts(ctx, now),
		s.sweepRecords(ctx, callsPrefix+horizon, func(r *Record) bool { return r.spent(now.Add(-r.Retention)) }),
		s.sweepTasks(ctx, now),
		s.sweepVersions(ctx, now, retention),
		s.sweepVisits(ctx, now.Add(-retention)),
	)
}

// spent reports whether the record had nothing left to say at that time.
func (r *Record) spent(then time.Time) bool {
	if r.Observed && r.Status != Running {
		return then.After(r.SettledAt.Add(r.Window))
	}
	switch {
	case r.Compensation && r.Status == Succeeded:
		return then.After(r.SettledAt) // the call that it undid now says so itself
	case r.Status == Unknown && r.Effect == policy.Inflight:
		return then.After(r.SettledAt)
	default:
		return r.Status != Running && !r.outlivesWindow() && r.expired(then)
	}
}

// sweepRecords deletes the records before end that are spent, with all that
// hangs on them.
func (s *Store) sweepRecords(ctx context.Context, end string, spent func(*Record) bool) error {
	needed := s.stillNeeded(ctx)
	var batch []clientv3.Op
	var widest int
	flush := func() (err error) {
		if len(batch) > 0 {
			_, err = s.commit(ctx, txn{then: batch})
			batch, widest = nil, 0
		}
		return err
	}
	err := s.scanRecords(ctx, callsPrefix, end, func(record *Record) (bool, error) {
		if !spent(record) || needed(record) || s.holdsBack(ctx, record) {
			return true, nil
		}
		var err error
		deletes := removals(record)
		// A nested transaction's operations count against what its parent leaves.
		if len(batch)+max(widest, len(deletes))+2 > maxOps || len(batch) == maxOps/2 {
			err = flush()
		}
		batch = append(batch, clientv3.OpTxn([]clientv3.Cmp{at(callsPrefix+record.ID, record.Revision)}, deletes, nil))
		widest = max(widest, len(deletes))
		return true, err
	})
	return errors.Join(err, flush())
}

// holdsBack reports whether an unknown undo leaves an original in doubt. In
// doubt it does.
func (s *Store) holdsBack(ctx context.Context, undo *Record) bool {
	return undo.Status == Unknown && slices.ContainsFunc(undo.originals(), func(id string) bool {
		original, err := s.record(ctx, id)
		return err == nil && original.UndoneBy == "" || err != nil && !errors.Is(err, ErrNotFound)
	})
}

// removals delete a record, and the keys that still name it.
func removals(record *Record) []clientv3.Op {
	deletes := []clientv3.Op{
		clientv3.OpDelete(callsPrefix + record.ID),
		clientv3.OpDelete(requestsPrefix + record.ID),
		clientv3.OpDelete(resultsPrefix + record.ID),
		clientv3.OpDelete(eventsPrefix+record.ID+"/", clientv3.WithPrefix()),
	}
	for _, key := range append(record.fingerprintKeys(), record.laneKeys()...) {
		deletes = append(deletes, deleteIfNaming(key, record.ID))
	}
	deletes = append(deletes, taskRemovals(record)...)
	for _, handle := range record.Handles {
		deletes = append(deletes, deleteIfNaming(handlesPrefix+handle, record.ID))
	}
	for _, handle := range record.Marks {
		deletes = append(deletes, clientv3.OpTxn([]clientv3.Cmp{at(markKey(handle), record.claimed)}, []clientv3.Op{clientv3.OpDelete(markKey(handle))}, nil))
	}
	return deletes
}

func deleteIfNaming(key, id string) clientv3.Op {
	return clientv3.OpTxn([]clientv3.Cmp{clientv3.Compare(clientv3.Value(key), "=", id)}, []clientv3.Op{clientv3.OpDelete(key)}, nil)
}
