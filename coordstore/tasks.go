package coordstore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/semel-proxy/semel/policy"
)

// The keys of global tasks. A claim writes none that another claim compares,
// so the calls of one task do not contend.
const (
	tasksPrefix      = root + "tasks/"      // + name: the Task
	closedPrefix     = root + "closed/"     // + name: there while the task is not open
	activityPrefix   = root + "activity/"   // + name: the time of its latest claim
	membersPrefix    = root + "members/"    // + name + "/" + ID: there while the call's record is
	agendaPrefix     = root + "agenda/"     // + time + "/" + name: the ID of a task that then needs a worker
	parametersPrefix = root + "parameters/" // + ID: the parameters of the call's compensation, sealed
)

// taskName stands for a task's ID in keys. An ID may hold anything, even bytes
// that JSON would replace.
func taskName(id string) string {
	digest := sha256.Sum256([]byte(string([]rune(id))))
	return hex.EncodeToString(digest[:16])
}

func membersOf(task string) string { return membersPrefix + taskName(task) + "/" }

// agendaKey returns "" if the task needs no worker, now or later.
func (t Task) agendaKey() string {
	switch {
	case t.Status == TaskAborting:
		return agendaPrefix + idAt(time.Time{}) + "/" + taskName(t.ID)
	case t.Status == TaskOpen && !t.Deadline.IsZero():
		return agendaPrefix + idAt(t.Deadline) + "/" + taskName(t.ID)
	}
	return ""
}

// replaceTask adds the fenced write of a task, and of the keys that follow from
// it. A zero Task was read as absent.
func (t *txn) replaceTask(read, next Task) {
	name := taskName(next.ID)
	t.when = append(t.when, at(tasksPrefix+name, read.Revision))
	t.then = append(t.then, putJSON(tasksPrefix+name, next))
	if next.Status != TaskOpen {
		t.then = append(t.then, clientv3.OpPut(closedPrefix+name, ""))
	}
	if key := read.agendaKey(); key != "" && key != next.agendaKey() {
		t.then = append(t.then, clientv3.OpDelete(key))
	}
	// Putting it again wakes the other workers when one lets go.
	if key := next.agendaKey(); key != "" {
		t.then = append(t.then, clientv3.OpPut(key, next.ID))
	}
}

func decodeTask(kv *mvccpb.KeyValue) (Task, error) {
	task := Task{Revision: kv.ModRevision}
	if err := json.Unmarshal(kv.Value, &task); err != nil {
		return task, fmt.Errorf("reading %s: %w", kv.Key, err)
	}
	if task.Format > format {
		return task, ErrNewerFormat
	}
	return task, nil
}

// Task returns a task, or [ErrNotFound].
func (s *Store) Task(ctx context.Context, id string) (Task, error) {
	reply, err := s.read(ctx, clientv3.OpGet(tasksPrefix+taskName(id)))
	if err != nil {
		return Task{}, err
	}
	if found(reply, 0) == nil {
		return Task{}, fmt.Errorf("task %q: %w", id, ErrNotFound)
	}
	return decodeTask(found(reply, 0))
}

// Tasks returns the tasks that match, newest first.
func (s *Store) Tasks(ctx context.Context, match func(Task) bool) ([]Task, error) {
	var tasks []Task
	err := s.scanTasks(ctx, func(task Task) error {
		if match(task) {
			tasks = append(tasks, task)
		}
		return nil
	})
	slices.SortFunc(tasks, func(a, b Task) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return tasks, err
}

func (s *Store) scanTasks(ctx context.Context, visit func(Task) error) error {
	return s.scan(ctx, tasksPrefix, clientv3.GetPrefixRangeEnd(tasksPrefix), func(kv *mvccpb.KeyValue) (bool, error) {
		task, err := decodeTask(kv)
		if err == nil {
			err = visit(task)
		}
		return true, err
	})
}

// TaskCalls returns a task's records, newest first, with their results' ok and
// status alone. The order is etcd's, and owes nothing to sidecars' clocks.
func (s *Store) TaskCalls(ctx context.Context, id string) ([]*Record, error) {
	var members []*mvccpb.KeyValue
	prefix := membersOf(id)
	err := s.scan(ctx, prefix, clientv3.GetPrefixRangeEnd(prefix), func(kv *mvccpb.KeyValue) (bool, error) {
		members = append(members, kv)
		return true, nil
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(members, func(a, b *mvccpb.KeyValue) int {
		return cmp.Or(cmp.Compare(b.CreateRevision, a.CreateRevision), slices.Compare(b.Key, a.Key))
	})

	records := []*Record{}
	for batch := range slices.Chunk(members, maxOps) {
		gets := make([]clientv3.Op, len(batch))
		for i, member := range batch {
			gets[i] = clientv3.OpGet(callsPrefix + string(member.Key[len(prefix):]))
		}
		reply, err := s.read(ctx, gets...)
		if err != nil {
			return nil, err
		}
		for i := range batch {
			record, err := s.standing(ctx, found(reply, i))
			if err != nil {
				return nil, err
			}
			if record != nil {
				records = append(records, record)
			}
		}
	}
	return records, nil
}

// standing decodes a record, and sees a dead owner's call as unknown.
func (s *Store) standing(ctx context.Context, kv *mvccpb.KeyValue) (*Record, error) {
	record, err := decodeRecord(kv)
	if err != nil || record == nil || record.Status != Running {
		return record, err
	}
	seen, err := s.inspect(ctx, record.ID)
	if err != nil {
		return nil, err
	}
	return seen.prior, nil
}

// OpenTask makes a task ahead of its first call, or brings an open task's
// deadline forward. It returns the task whatever its status.
func (s *Store) OpenTask(ctx context.Context, id string, limits policy.TaskLimits, retention time.Duration) (Task, error) {
	fresh := newTask(id, limits, retention, time.Now())
	if _, err := s.commit(ctx, txn{then: []clientv3.Op{creation(fresh)}}); err != nil {
		return Task{}, err
	}
	return s.updateTask(ctx, id, func(t Task) (Task, error) { return hasten(t, fresh.Deadline) })
}

// creation writes a task unless one has its ID.
func creation(task Task) clientv3.Op {
	var t txn
	t.replaceTask(Task{}, task)
	return clientv3.OpTxn(t.when, t.then, nil)
}

// CompleteTask lets an open task's effects stand, and closes it to new ones.
// It returns [ErrWrongStatus] if the task has been aborted.
func (s *Store) CompleteTask(ctx context.Context, id, by, note string) (Task, error) {
	ruling := Ruling{Action: "completed", By: by, Note: note, At: time.Now().UTC()}
	return s.updateTask(ctx, id, func(t Task) (Task, error) { return complete(t, ruling) })
}

// AbortTask closes a task to new executions, and asks the workers to compensate
// those that it has. It returns [ErrWrongStatus] if the task is completed.
func (s *Store) AbortTask(ctx context.Context, id, by, note string) (Task, error) {
	return s.abortTask(ctx, id, Ruling{By: by, Note: note}, "")
}

func (s *Store) abortTask(ctx context.Context, id string, ruling Ruling, worker string) (Task, error) {
	ruling.Action, ruling.At = "aborted", time.Now().UTC()
	return s.updateTask(ctx, id, func(t Task) (Task, error) {
		if slices.ContainsFunc(t.Audit, ruling.same) {
			return t, errNoChange // an earlier try was committed
		}
		t, err := abort(t, ruling)
		if err != nil {
			return t, err
		}
		return assign(t, worker)
	})
}

// updateTask commits a transition of a task as it then stands.
func (s *Store) updateTask(ctx context.Context, id string, transition func(Task) (Task, error)) (Task, error) {
	for {
		task, err := s.Task(ctx, id)
		if err == nil {
			task, err = s.transitTask(ctx, task, transition)
		}
		if !errors.Is(err, errOvertaken) {
			return task, err
		}
	}
}

// transitTask commits a transition if the task is still as it was read, and
// the further compares hold.
func (s *Store) transitTask(ctx context.Context, task Task, transition func(Task) (Task, error), when ...clientv3.Cmp) (Task, error) {
	next, err := transition(task)
	if errors.Is(err, errNoChange) {
		return task, nil
	}
	if err != nil {
		return task, err
	}
	t := txn{when: when}
	t.replaceTask(task, next)
	reply, err := s.commit(ctx, t)
	if err != nil {
		return task, err
	}
	if !reply.Succeeded {
		return task, errOvertaken
	}
	next.Revision = reply.Header.Revision
	return next, nil
}
