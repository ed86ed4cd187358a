package coordstore

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/policy"
)

// maxUnanswered bounds the claims that are chased after their callers have left.
const maxUnanswered = 1024

// Intent is a call that wants to execute.
type Intent struct {
	// Record is the record that the call would have, with all that its caller
	// knows filled in. CreatedAt is when the call arrived.
	Record Record
	// Request is stored if the call executes.
	Request *Request
	// Admit, if set, sees an observed call first. It may change the record, or
	// return false if the call would never have been claimed.
	Admit func(context.Context, *Record) bool
	// AttachKey asks for an upstream key if the record has none.
	AttachKey bool
	// Undoes are handles of the execution that the call would undo.
	Undoes []string
	// Wait is how long to wait for an equal call that is running, and Timeout
	// how long a send may take.
	Wait, Timeout time.Duration
	// OnWait, if set, is called each time that the call starts to wait.
	OnWait func()
	// TaskLimits are given to the call's task if this is its first call.
	TaskLimits policy.TaskLimits

	work *Abort // set for a compensation
}

// Claim decides whether a call executes. It returns [Wait] only once the
// intent's wait is over, or the store is lost during it. A call that would
// execute in a task that is not open gets [ErrTaskClosed].
func (s *Store) Claim(ctx context.Context, intent *Intent) (Verdict, error) {
	var joined *sighting
	for {
		verdict, err := s.claimNow(ctx, intent, joined)
		if err != nil || verdict.Action != Wait {
			return verdict, err
		}
		if intent.OnWait != nil {
			intent.OnWait()
		}
		waiting, cancel := context.WithDeadline(ctx, intent.Record.CreatedAt.Add(intent.Wait))
		joined = s.await(waiting, verdict.Record)
		cancel()
		if joined == nil {
			return verdict, ctx.Err()
		}
	}
}

// sighting is what one look at the ledger showed of a fingerprint.
type sighting struct {
	latest   int64   // the ModRevision of the fingerprint's key
	prior    *Record // the execution that it names
	response adapters.Response
	guessed  bool      // nothing was read
	literal  *sighting // of the call's literal fingerprint, if it has one
}

// claimNow decides without waiting. A waiter is answered by the execution that
// it joined, even if a later one has since taken the fingerprint over.
func (s *Store) claimNow(ctx context.Context, intent *Intent, joined *sighting) (Verdict, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	call := intent.Record
	var err error
	if !call.Compensation {
		if call.Undoes, err = s.findHandle(ctx, intent.Undoes); err != nil {
			return Verdict{}, err
		}
	}
	seen := joined
	if seen == nil || decide(seen.prior, &call) != Replay {
		seen, err = s.firstLook(ctx, &call)
	}
	for err == nil {
		var verdict Verdict
		verdict, err = s.act(ctx, intent, call, seen)
		// A full store still reads, so it can still answer a duplicate.
		guessedWrong := seen.guessed && errors.Is(err, rpctypes.ErrNoSpace)
		if !errors.Is(err, errOvertaken) && !guessedWrong {
			return verdict, err
		}
		seen, err = s.look(ctx, &call)
	}
	return Verdict{}, err
}

// firstLook assumes that a call is new, so that a new call costs one
// transaction. It reads first if this process has seen the fingerprint, since a
// failed insert goes through Raft, or if the store has just failed to answer.
func (s *Store) firstLook(ctx context.Context, call *Record) (*sighting, error) {
	if s.hints.get(call.Fingerprint) == "" && s.unanswered.Load() == 0 {
		return &sighting{guessed: true}, nil
	}
	return s.look(ctx, call)
}

// look reads a fingerprint's latest execution: in one read, if the hint holds.
func (s *Store) look(ctx context.Context, call *Record) (*sighting, error) {
	for id := s.hints.get(call.Fingerprint); ; {
		reply, err := s.read(ctx, append(recordGets(id), clientv3.OpGet(latestKey(call)))...)
		if err != nil {
			return nil, err
		}
		latest := found(reply, 2)
		if latest == nil {
			return &sighting{}, nil
		}
		if string(latest.Value) != id {
			id = string(latest.Value)
			s.hints.set(call.Fingerprint, id)
			continue
		}
		seen, err := s.sight(ctx, reply)
		if errors.Is(err, errOvertaken) {
			continue
		}
		if err != nil {
			return nil, err
		}
		seen.latest = latest.ModRevision
		return seen, nil
	}
}

// act carries out the decision on a sighting, or returns errOvertaken.
func (s *Store) act(ctx context.Context, intent *Intent, call Record, seen *sighting) (Verdict, error) {
	action := decide(seen.prior, &call)
	if action == Execute && call.Literal != "" {
		var err error
		if seen.literal, err = s.look(ctx, call.asLiteral()); err != nil {
			return Verdict{}, err
		}
		if decide(seen.literal.prior, &call) != Execute {
			return s.act(ctx, intent, call, seen.literal)
		}
	}
	if action == Execute {
		attempt, err := s.insert(ctx, intent, call, seen)
		if err != nil {
			return Verdict{}, err
		}
		return Verdict{Action: Execute, Record: attempt.record, Attempt: attempt}, nil
	}
	if action == Replay && seen.prior.Undelivered {
		if _, err := s.transit(ctx, seen.prior, change{next: collect}); err != nil {
			return Verdict{}, err
		}
	}
	return Verdict{Action: action, Record: seen.prior, Response: seen.response}, nil
}

// insert makes the call its fingerprint's latest execution, on condition that
// nothing seen has changed, its task is open and this process's lease lives.
func (s *Store) insert(ctx context.Context, intent *Intent, call Record, seen *sighting) (*Attempt, error) {
	if s.unanswered.Load() >= maxUnanswered {
		return nil, fmt.Errorf("%w: too many claims are unanswered", ErrUnavailable)
	}
	unchanged := []clientv3.Cmp{at(latestKey(&call), seen.latest)}
	if seen.prior != nil {
		unchanged = append(unchanged, at(callsPrefix+seen.prior.ID, seen.prior.Revision))
	}
	admitted, err := s.admission(ctx, &call, intent.work, seen.guessed, unchanged...)
	if err != nil {
		return nil, err
	}
	if err := s.outdateUndo(ctx, seen.prior); err != nil {
		return nil, err
	}
	owner, err := s.owner(ctx)
	if err != nil {
		return nil, err
	}
	record := newRecord(call, intent, owner, time.Now())

	t := txn{
		when: append(admitted, unchanged...),
		then: append(enrolment(record, intent), clientv3.OpPut(latestKey(record), record.ID), putJSON(callsPrefix+record.ID, record)),
	}
	t.claimLiteral(record, seen.literal)
	if intent.Request != nil {
		t.then = append(t.then, s.putRequest(record.ID, intent.Request))
	}
	s.hints.set(record.Fingerprint, record.ID)
	return s.acquire(ctx, t, record)
}

// newRecord returns a call's record as it is first written.
func newRecord(r Record, intent *Intent, owner string, now time.Time) *Record {
	r.Format, r.ID, r.Status, r.Compensate = format, newID(), Running, CompensateNone
	r.Owner, r.Attempt, r.Deadline = owner, rand.Text(), now.Add(intent.Timeout)
	if r.Key == "" && intent.AttachKey {
		// The ID makes a later, wanted repeat look new to the upstream too.
		key := sha256.Sum256([]byte(r.Fingerprint + r.ID))
		r.Key = hex.EncodeToString(key[:16])
	}
	return &r
}

// Resume takes over an unknown call, to send it again under its key. It
// returns nil if the record has changed meanwhile. That send may be the first
// to have an effect, so a task that is not open gives [ErrTaskClosed].
func (s *Store) Resume(ctx context.Context, unknown *Record, timeout time.Duration) (*Attempt, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	owner, err := s.owner(ctx)
	if err != nil {
		return nil, err
	}
	next, err := resume(*unknown, owner, rand.Text(), time.Now().Add(timeout))
	if err != nil {
		return nil, err
	}
	admitted, err := s.admission(ctx, unknown, nil, false)
	if err != nil {
		return nil, err
	}
	key := callsPrefix + next.ID
	attempt, err := s.acquire(ctx, txn{when: append(admitted, at(key, unknown.Revision)), then: []clientv3.Op{putJSON(key, next)}}, &next)
	if errors.Is(err, errOvertaken) {
		return nil, nil
	}
	return attempt, err
}
