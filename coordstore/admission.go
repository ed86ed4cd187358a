package coordstore

import (
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// This file is what a call's task adds to the transactions of its record.

// admission returns the compare that lets a call start in its task. An abort
// fails that compare from the moment that it commits, so every execution is
// either among the task's members by then or never happens. Unless the claim is
// a guess, admission reads first, which tells a failed compare's cause. It
// refuses only while what was seen still holds, since a call that has just
// gained a twin is owed that twin's result.
func (s *Store) admission(ctx context.Context, call *Record, work *Abort, guessed bool, seen ...clientv3.Cmp) ([]clientv3.Cmp, error) {
	if call.Task == "" || call.Observed || call.Compensation && work == nil {
		return nil, nil
	}
	key, revision, refusal := closedPrefix+taskName(call.Task), int64(0), ErrTaskClosed
	if work != nil {
		key, revision, refusal = tasksPrefix+taskName(call.Task), work.task.Revision, ErrSuperseded
	}
	if !guessed {
		reply, err := s.commit(ctx, txn{when: seen, then: []clientv3.Op{clientv3.OpGet(key)}})
		if err != nil {
			return nil, err
		}
		if !reply.Succeeded {
			return nil, errOvertaken
		}
		if found(reply, 0).GetModRevision() != revision {
			return nil, refusal
		}
	}
	return []clientv3.Cmp{at(key, revision)}, nil
}

// enrolment makes a new record a member of its task, and makes the task if this
// is its first call.
func enrolment(record *Record, intent *Intent) []clientv3.Op {
	if record.Task == "" || record.Observed {
		return nil
	}
	return []clientv3.Op{
		clientv3.OpPut(membersOf(record.Task)+record.ID, ""),
		putJSON(activityPrefix+taskName(record.Task), record.CreatedAt),
		creation(newTask(record.Task, intent.TaskLimits, record.Retention, record.CreatedAt)),
	}
}

// addRevival makes the transaction in which a failed call turns out to have
// succeeded also tell its task, whose abort may have passed the call over.
func (s *Store) addRevival(ctx context.Context, t *txn, record *Record) error {
	if record.Task == "" || record.Observed || record.Compensation {
		return nil
	}
	task, err := s.Task(ctx, record.Task)
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	if revived, err := revive(task, time.Now().UTC()); err == nil {
		t.replaceTask(task, revived)
	} else {
		t.when = append(t.when, at(tasksPrefix+taskName(task.ID), task.Revision))
	}
	return nil
}
