package budget

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// ForWork is the memory that all calls share for [Lease.Work], beside the limit.
const ForWork = 64 << 20

var working = semaphore.NewWeighted(ForWork)

// Work runs a step that takes n bytes and keeps none of them. It may wait for other
// such steps, which is soon over, so the step must not wait for anything itself. It
// fails, and runs nothing, only if n is more than all steps share and the rest
// cannot be taken.
func (l *Lease) Work(n int64, step func()) error {
	if l == nil || n <= smallCall {
		step()
		return nil
	}
	_ = working.Acquire(context.Background(), min(n, ForWork)) // only a context can fail it
	defer working.Release(min(n, ForWork))
	if n > ForWork {
		if err := l.Take(n - ForWork); err != nil {
			return err
		}
		defer l.Give(n - ForWork)
	}
	step()
	return nil
}
