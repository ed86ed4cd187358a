package isolation

import "sync"

// remembered is how many items a recent set is sure to hold.
const remembered = 8192

// recent is a set that forgets its oldest items.
type recent[T comparable] struct {
	mu           sync.Mutex
	newer, older map[T]bool
}

func (r *recent[T]) has(item T) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.newer[item] || r.older[item]
}

// add reports whether the item was new.
func (r *recent[T]) add(item T) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.newer[item] || r.older[item] {
		return false
	}
	if r.newer == nil || len(r.newer) >= remembered {
		r.older, r.newer = r.newer, map[T]bool{}
	}
	r.newer[item] = true
	return true
}
