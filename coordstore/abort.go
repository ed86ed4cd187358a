package coordstore

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/semel-proxy/semel/policy"
)

// maxParameters leaves room for a result in the transaction that settles it.
// Larger parameters are taken from the stored request and result instead.
const maxParameters = 64 << 10

// ErrSuperseded means that an [Abort] has passed to another worker, or has to
// start over.
var ErrSuperseded = errors.New("the abort is no longer this worker's")

// Abort is the right to work on one aborting task. It keeps workers from
// getting in each other's way. What keeps a compensation from being sent twice
// is its own record, as for any call. An Abort belongs to one goroutine.
type Abort struct {
	store *Store
	task  Task
}

// Agenda returns the tasks that need a worker now, and when the next one will.
// That time is zero if none is known.
func (s *Store) Agenda(ctx context.Context) (due []string, next time.Time, err error) {
	now := agendaPrefix + idAt(time.Now())
	err = s.scan(ctx, agendaPrefix, now, func(kv *mvccpb.KeyValue) (bool, error) {
		due = append(due, string(kv.Value))
		return true, nil
	})
	if err != nil {
		return nil, next, err
	}
	reply, err := s.read(ctx, clientv3.OpGet(now, clientv3.WithRange(clientv3.GetPrefixRangeEnd(agendaPrefix)), clientv3.WithLimit(1)))
	if err != nil || found(reply, 0) == nil {
		return due, next, err
	}
	var high, low int64
	_, err = fmt.Sscanf(strings.TrimPrefix(string(found(reply, 0).Key), agendaPrefix), "%x-%x/", &high, &low)
	return due, time.UnixMilli(high<<16 | low + 1), err
}

// AgendaChanges signals when [Store.Agenda] may have a new answer. The signals
// can stop without notice, so poll as well.
func (s *Store) AgendaChanges(ctx context.Context) <-chan struct{} {
	return s.changes(ctx, agendaPrefix, clientv3.WithPrefix())
}

// EnforceDeadline aborts a task whose deadline has passed, and returns the task.
func (s *Store) EnforceDeadline(ctx context.Context, id string) (Task, error) {
	return s.updateTask(ctx, id, func(t Task) (Task, error) {
		now := time.Now().UTC()
		return lapse(t, now, now)
	})
}

// BeginAbort is [Store.AbortTask] for a process that goes straight on to
// [Store.TakeAbort]. No other worker gets in first, with what may be the very
// policy or credential that made the task stuck.
func (s *Store) BeginAbort(ctx context.Context, id, by, note string) (Task, error) {
	leasing, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	owner, err := s.owner(leasing)
	if err != nil {
		return Task{}, err
	}
	return s.abortTask(ctx, id, Ruling{By: by, Note: note}, owner)
}

// Attended reports whether another living process has the task's abort in hand.
func (s *Store) Attended(ctx context.Context, task Task) (bool, error) {
	if own := s.ownership.living(); task.Worker == "" || own != nil && own.name == task.Worker {
		return false, nil
	}
	reply, err := s.read(ctx, clientv3.OpGet(ownersPrefix+task.Worker))
	return err == nil && found(reply, 0) != nil, err
}

// TakeAbort takes on a task that is not [Store.Attended], if it is still as it
// was read. A process takes one task once at a time.
func (s *Store) TakeAbort(ctx context.Context, task Task) (*Abort, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	owner, err := s.owner(ctx)
	if err != nil {
		return nil, err
	}
	work := &Abort{store: s, task: task}
	return work, work.transit(ctx, func(t Task) (Task, error) { return assign(t, owner) })
}

func (a *Abort) transit(ctx context.Context, transition func(Task) (Task, error)) (err error) {
	if a.task, err = a.store.transitTask(ctx, a.task, transition); errors.Is(err, errOvertaken) {
		return ErrSuperseded
	}
	return err
}

// Finish makes the task aborted.
func (a *Abort) Finish(ctx context.Context, uncompensated int) error {
	return a.transit(ctx, func(t Task) (Task, error) { return finish(t, uncompensated, time.Now().UTC()) })
}

// Stick makes the task stuck. The reason is stored in the clear.
func (a *Abort) Stick(ctx context.Context, reason string) error {
	return a.transit(ctx, func(t Task) (Task, error) { return stick(t, reason) })
}

// Leave lets another worker carry on.
func (a *Abort) Leave(ctx context.Context) error {
	return a.transit(ctx, func(t Task) (Task, error) { return assign(t, "") })
}

// Mark sets a call's compensate_status, unless that is done, and returns the
// record as it then is.
func (a *Abort) Mark(ctx context.Context, id string, to CompensateStatus) (*Record, error) {
	s := a.store
	for {
		fence, err := s.admission(ctx, &Record{Task: a.task.ID}, a, false)
		if err != nil {
			return nil, err
		}
		record, err := s.record(ctx, id)
		if err != nil {
			return nil, err
		}
		record, err = s.transit(ctx, record, change{when: fence, next: func(r Record) (Record, error) { return markCompensation(r, to) }})
		if !errors.Is(err, errOvertaken) {
			return record, err
		}
	}
}

// Claim is [Store.Claim] for the compensation of a call. Its identity is that
// call's ID, and it has no window. Its success marks the call as compensated.
func (a *Abort) Claim(ctx context.Context, original *Record, intent Intent) (Verdict, error) {
	mac := hmac.New(sha256.New, a.store.FingerprintKey())
	mac.Write([]byte("compensation of " + original.ID))
	r := &intent.Record
	r.Fingerprint, r.Undoes, r.Compensation = hex.EncodeToString(mac.Sum(nil)), original.ID, true
	r.Task, r.Session, r.Effect, r.Declared, r.Window = original.Task, original.Session, policy.Once, true, 0
	r.Observed, r.Compensable = false, false
	r.Assessment, r.Literal, r.Aliases, r.Claimed, r.Place = policy.Assessment{}, "", nil, "", ""
	intent.Undoes, intent.Releases, intent.Handles, intent.work = nil, nil, nil, a
	return a.store.Claim(ctx, &intent)
}

// Await returns once a running call no longer runs, or it cannot be watched.
func (s *Store) Await(ctx context.Context, running *Record) { s.await(ctx, running) }

// Parameters returns what was kept at a call's settle for its compensation, or nil.
func (s *Store) Parameters(ctx context.Context, id string) (*policy.Parameters, error) {
	reply, err := s.read(ctx, clientv3.OpGet(parametersPrefix+id))
	if err != nil || found(reply, 0) == nil {
		return nil, err
	}
	parts, err := s.vault.open(parametersPrefix+id, found(reply, 0).Value, 1)
	if err != nil {
		return nil, err
	}
	params := &policy.Parameters{}
	return params, json.Unmarshal(parts[0], params)
}

func (s *Store) putParameters(id string, params *policy.Parameters) []clientv3.Op {
	if params == nil {
		return nil
	}
	sealed := s.vault.seal(parametersPrefix+id, mustJSON(params))
	if len(sealed) > maxParameters {
		return nil
	}
	return []clientv3.Op{clientv3.OpPut(parametersPrefix+id, sealed)}
}
