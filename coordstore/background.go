package coordstore

import (
	"context"
	"sync"
	"sync/atomic"
)

// maxQueued bounds the bookkeeping that waits its turn.
const maxQueued = 1024

// background is the work that goes on after its caller has been answered.
type background struct {
	mu       sync.Mutex
	busy     int
	idle     chan struct{} // closed when busy next falls to zero
	queue    []func()
	draining bool

	settling atomic.Int64 // how many outcomes have yet to be recorded
	news     sync.Map     // the news of calls that is on its way, so that it goes once
	skewed   sync.Once    // reports clocks that disagree
}

// start runs a job that must not be dropped.
func (b *background) start(job func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.startLocked(job)
}

func (b *background) startLocked(job func()) {
	if b.busy++; b.busy == 1 {
		b.idle = make(chan struct{})
	}
	go func() {
		job()
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.busy--; b.busy == 0 {
			close(b.idle)
		}
	}()
}

// enqueue runs a job after those enqueued before it, and reports false if there
// is no room for it.
func (b *background) enqueue(job func()) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) >= maxQueued {
		return false
	}
	b.queue = append(b.queue, job)
	if !b.draining {
		b.draining = true
		b.startLocked(func() {
			for job := b.next(); job != nil; job = b.next() {
				job()
			}
		})
	}
	return true
}

func (b *background) next() func() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) == 0 {
		b.queue, b.draining = nil, false
		return nil
	}
	job := b.queue[0]
	b.queue[0], b.queue = nil, b.queue[1:]
	return job
}

// wait returns once there is no work left.
func (b *background) wait(ctx context.Context) error {
	b.mu.Lock()
	busy, idle := b.busy, b.idle
	b.mu.Unlock()
	if busy == 0 {
		return nil
	}
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
