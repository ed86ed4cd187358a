package mcp

import (
	"context"
	"sync"
)

// watched is a value that goroutines change, and wait on. The zero value is
// ready for use.
type watched[T any] struct {
	mu      sync.Mutex
	value   T
	changed chan struct{}
}

// with runs a function on the value, and wakes those who wait.
func (w *watched[T]) with(change func(*T)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.value)
	if w.changed != nil {
		close(w.changed)
		w.changed = nil
	}
}

// await reports whether the condition came true before the context ended.
func (w *watched[T]) await(ctx context.Context, condition func(*T) bool) bool {
	for {
		w.mu.Lock()
		if condition(&w.value) {
			w.mu.Unlock()
			return true
		}
		if w.changed == nil {
			w.changed = make(chan struct{})
		}
		changed := w.changed
		w.mu.Unlock()

		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// get returns a shallow copy of the value.
func (w *watched[T]) get() T {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.value
}
