package coordstore

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// stillNeeded returns a function that reports whether an abort may yet need a
// record, to compensate it. In doubt it may.
func (s *Store) stillNeeded(ctx context.Context) func(*Record) bool {
	ended := map[string]bool{}
	return func(r *Record) bool {
		if !r.Compensable || !r.reversible() {
			return false
		}
		if _, known := ended[r.Task]; !known {
			task, err := s.Task(ctx, r.Task)
			ended[r.Task] = errors.Is(err, ErrNotFound) || err == nil && task.ended()
		}
		return !ended[r.Task]
	}
}

// taskRemovals are what goes with the record of a call in a task.
func taskRemovals(record *Record) []clientv3.Op {
	if record.Task == "" {
		return nil
	}
	return []clientv3.Op{clientv3.OpDelete(membersOf(record.Task) + record.ID), clientv3.OpDelete(parametersPrefix + record.ID)}
}

// sweepTasks completes the tasks that are idle, and forgets those that ended
// long ago and have no record left.
func (s *Store) sweepTasks(ctx context.Context, now time.Time) error {
	return s.scanTasks(ctx, func(task Task) (err error) {
		switch {
		case task.Status == TaskOpen && task.Idle > 0 && now.Sub(task.CreatedAt) >= task.Idle:
			err = s.completeIfIdle(ctx, task, now)
		case task.ended() && now.Sub(task.EndedAt) > task.Retention:
			err = s.forgetTask(ctx, task)
		}
		if errors.Is(err, errOvertaken) {
			return nil
		}
		return err
	})
}

func (s *Store) completeIfIdle(ctx context.Context, task Task, now time.Time) error {
	key := activityPrefix + taskName(task.ID)
	reply, err := s.read(ctx, clientv3.OpGet(key))
	if err != nil {
		return err
	}
	lastCall, activity := task.CreatedAt, found(reply, 0)
	if activity != nil {
		if err := json.Unmarshal(activity.Value, &lastCall); err != nil {
			return err
		}
	}
	_, err = s.transitTask(ctx, task, func(t Task) (Task, error) { return lapse(t, lastCall, now.UTC()) }, at(key, activity.GetModRevision()))
	return err
}

func (s *Store) forgetTask(ctx context.Context, task Task) error {
	// A read spares Raft a failed transaction, every round, for each task that still has records.
	reply, err := s.read(ctx, clientv3.OpGet(membersOf(task.ID), clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithLimit(1)))
	if err != nil || found(reply, 0) != nil {
		return err
	}
	name := taskName(task.ID)
	_, err = s.commit(ctx, txn{
		when: []clientv3.Cmp{at(tasksPrefix+name, task.Revision)},
		then: []clientv3.Op{clientv3.OpDelete(tasksPrefix + name), clientv3.OpDelete(closedPrefix + name), clientv3.OpDelete(activityPrefix + name)},
	})
	return err
}
