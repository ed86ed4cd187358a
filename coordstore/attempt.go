package coordstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/semel-proxy/semel/adapters"
)

const (
	// freshFor is how long a claim is relied on without being read again. It is
	// well inside what is left of a lease that is being kept alive.
	freshFor = 2 * time.Second
	// settleWait is how long a reply is held for a settle that does not commit.
	settleWait = 3 * time.Second
)

// Attempt is the right to send one call.
type Attempt struct {
	store   *Store
	record  *Record
	token   string
	checked time.Time // when the claim was last known to stand
}

// Record returns the record as it was claimed.
func (a *Attempt) Record() *Record { return a.record }

// Confirm is the last check before a send. A process that was paused since its
// claim may have been given up for dead, and its call resolved.
func (a *Attempt) Confirm(ctx context.Context) error {
	if time.Since(a.checked) < freshFor {
		return nil
	}
	began := time.Now()
	reply, err := a.store.read(ctx, clientv3.OpGet(callsPrefix+a.record.ID), clientv3.OpGet(ownersPrefix+a.record.Owner))
	if err != nil {
		return err
	}
	current, err := decodeRecord(found(reply, 0))
	if err != nil {
		return err
	}
	if current == nil || current.Status != Running || current.Attempt != a.token || found(reply, 1) == nil {
		return fmt.Errorf("%w: the claim lapsed before the call was sent", ErrUnavailable)
	}
	a.checked = began
	return nil
}

// Settle records how the attempt ended. It returns within settleWait, and after
// that goes on trying for as long as the store is open. The channel is closed
// once there is nothing left to try.
func (a *Attempt) Settle(settlement Settlement) <-chan struct{} {
	done := make(chan struct{})
	ctx, cancel := context.WithTimeout(a.store.life, settleWait)
	defer cancel()
	if a.try(ctx, settlement) == nil {
		close(done)
		return done
	}
	a.store.background.settling.Add(1)
	a.store.background.start(func() {
		defer close(done)
		defer a.store.background.settling.Add(-1)
		a.settle(settlement)
	})
	return done
}

// settle outlasts even a store that turns it down, or the call would run for as
// long as this process lives. The outcome matters more than the reply.
func (a *Attempt) settle(settlement Settlement) {
	s := a.store
	for tries := 1; ; tries++ {
		err := a.try(s.life, settlement)
		if errors.Is(err, ErrTooLarge) {
			err = a.try(s.life, settlement.bare())
		}
		final := !errors.Is(err, ErrUnavailable) || errors.Is(err, ErrReplaced) || s.life.Err() != nil
		if err != nil && (final || tries == 1 && rejected(err)) {
			s.log.Error("a call's outcome could not be recorded", "call", a.record.ID, "outcome", settlement.Outcome, "error", err)
		}
		if final {
			return
		}
		s.backOff(tries)
	}
}

// bare returns the settlement without what may be too large to store.
func (s Settlement) bare() Settlement {
	if s.Parameters = nil; s.Response != nil {
		s.Response = &adapters.Response{Result: adapters.Result{OK: s.Response.Result.OK, Status: s.Response.Result.Status}, Partial: true}
	}
	return s
}

func (a *Attempt) try(ctx context.Context, settlement Settlement) error {
	next := func(r Record) (Record, error) { return settle(r, a.token, settlement) }
	_, err := a.store.update(ctx, a.record, a.store.settling(a.record.ID, settlement, next))
	return err
}

// acquire commits a transaction that makes this process the owner of record.
// The attempt token shows whether a failed compare was an earlier try's doing.
func (s *Store) acquire(ctx context.Context, t txn, record *Record, passed <-chan Settlement) (*Attempt, error) {
	owner := ownersPrefix + record.Owner
	t.when = append(t.when, clientv3.Compare(clientv3.CreateRevision(owner), ">", 0))
	t.otherwise = []clientv3.Op{clientv3.OpGet(callsPrefix + record.ID), clientv3.OpGet(owner)}

	began := time.Now()
	reply, err := s.commit(ctx, t)
	if err == nil {
		return s.attemptOf(reply, record, began)
	}
	if errors.Is(err, ErrUnavailable) && !rejected(err) {
		s.chase(t, record, passed)
	}
	return nil, err
}

func (s *Store) attemptOf(reply *clientv3.TxnResponse, record *Record, began time.Time) (*Attempt, error) {
	claimed := *record
	attempt := &Attempt{store: s, record: &claimed, token: record.Attempt}
	if reply.Succeeded {
		claimed.Revision, claimed.claimed, attempt.checked = reply.Header.Revision, cmp.Or(record.claimed, reply.Header.Revision), began
		return attempt, nil
	}
	if found(reply, 1) == nil {
		s.disown(record.Owner)
	}
	stored, err := decodeRecord(found(reply, 0))
	if err != nil {
		return nil, err
	}
	if stored == nil || stored.Attempt != record.Attempt {
		return nil, errOvertaken
	}
	attempt.record = stored
	return attempt, nil
}

// chase repeats an unanswered claim until it is answered, because until then
// the first try can still be committed. If it was, nothing was sent, unless the
// call was passed on unguarded.
func (s *Store) chase(t txn, record *Record, passed <-chan Settlement) {
	s.unanswered.Add(1)
	s.background.start(func() {
		defer s.unanswered.Add(-1)
		var reply *clientv3.TxnResponse
		err := s.persist(func() (err error) {
			reply, err = s.commit(s.life, t)
			return err
		})
		if err != nil {
			return
		}
		if attempt, err := s.attemptOf(reply, record, time.Time{}); err == nil {
			s.background.start(func() { s.settleUnanswered(attempt, passed) })
		}
	})
}

func (s *Store) settleUnanswered(attempt *Attempt, passed <-chan Settlement) {
	settlement := Settlement{
		Outcome: adapters.Failed, At: time.Now(), Reason: "not sent: the store was slow to answer the claim", KeyInUse: attempt.record.KeyInUse,
	}
	if passed != nil {
		select {
		case seen, sent := <-passed:
			if sent {
				settlement, settlement.Unguarded = seen, true
			}
		case <-s.life.Done():
			return // it becomes unknown with the lease
		}
	}
	attempt.settle(settlement)
}

// AwaitAvailable returns once the store can be read, or has been closed.
func (s *Store) AwaitAvailable() {
	_ = s.persist(func() error { return s.Ping(s.life) }) // any other failure is an answer too
}

// persist repeats a step while the store is unavailable and still open.
func (s *Store) persist(step func() error) error {
	for tries := 1; ; tries++ {
		err := step()
		if !errors.Is(err, ErrUnavailable) || rejected(err) || !s.backOff(tries) {
			return err
		}
	}
}

// backOff waits longer after each try, and reports whether the store is still
// open. A full store refuses at once, and needs its time to make room.
func (s *Store) backOff(tries int) bool {
	return pause(s.life, min(time.Duration(tries)*250*time.Millisecond, settleWait))
}
