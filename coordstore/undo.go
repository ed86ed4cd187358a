package coordstore

import (
	"context"
	"errors"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// findHandles returns the IDs that the handles find, each once.
func (s *Store) findHandles(ctx context.Context, handles []string) (ids []string, err error) {
	for some := range slices.Chunk(handles, maxBatch) {
		gets := make([]clientv3.Op, len(some))
		for i, handle := range some {
			gets[i] = clientv3.OpGet(handlesPrefix + handle)
		}
		reply, err := s.read(ctx, gets...)
		if err != nil {
			return nil, err
		}
		for i := range some {
			if kv := found(reply, i); kv != nil && !slices.Contains(ids, string(kv.Value)) {
				ids = append(ids, string(kv.Value))
			}
		}
	}
	return ids, nil
}

// findUndone fills in the executions that a call would undo.
func (s *Store) findUndone(ctx context.Context, intent *Intent, call *Record) error {
	undone, err := s.findHandles(ctx, intent.Undoes)
	if err != nil {
		return err
	}
	if len(undone) > 0 {
		call.Undoes = undone[0]
	}
	released, err := s.findHandles(ctx, intent.Releases)
	call.Releases = slices.DeleteFunc(released, func(id string) bool { return id == call.Undoes })
	return err
}

// addUndo makes the transaction that settles an undo also release its originals.
func (s *Store) addUndo(ctx context.Context, t *txn, undoing *Record) error {
	for _, id := range append([]string{undoing.Undoes}, undoing.Releases...) {
		if id == "" {
			continue
		}
		original, err := s.record(ctx, id)
		if errors.Is(err, ErrNotFound) {
			continue
		}
		if err != nil {
			return err
		}
		transition := seemUndone
		if id == undoing.Undoes {
			transition = undo
		}
		if undone, err := transition(*original, undoing.ID, undoing.SettledAt); err == nil {
			t.replace(original, &undone)
		}
	}
	return nil
}

// outdateUndo releases the call that undid prior, ahead of prior's successor,
// so that the successor can be undone in the same words.
func (s *Store) outdateUndo(ctx context.Context, prior *Record) error {
	if prior == nil || prior.UndoneBy == "" {
		return nil
	}
	undoing, err := s.record(ctx, prior.UndoneBy)
	if err == nil {
		_, err = s.update(ctx, undoing, change{next: func(r Record) (Record, error) { return outdate(r, time.Now()) }})
	}
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
