package coordstore

import (
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// findHandle returns the ID that the first known handle finds, or "".
func (s *Store) findHandle(ctx context.Context, handles []string) (string, error) {
	if len(handles) == 0 {
		return "", nil
	}
	gets := make([]clientv3.Op, len(handles))
	for i, handle := range handles {
		gets[i] = clientv3.OpGet(handlesPrefix + handle)
	}
	reply, err := s.read(ctx, gets...)
	if err != nil {
		return "", err
	}
	for i := range handles {
		if kv := found(reply, i); kv != nil {
			return string(kv.Value), nil
		}
	}
	return "", nil
}

// addUndo makes the transaction that settles an undo also release its original.
func (s *Store) addUndo(ctx context.Context, t *txn, undoing *Record) error {
	original, err := s.record(ctx, undoing.Undoes)
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	if undone, err := undo(*original, undoing.ID, undoing.SettledAt); err == nil {
		t.replace(original, &undone)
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
