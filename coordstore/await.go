package coordstore

import (
	"context"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/semel-proxy/semel/adapters/budget"
)

// vigilPoll is how often a watched call's owner is checked on. A death changes
// nothing in the record, so the watch cannot report it.
const vigilPoll = 2 * time.Second

// vigils are the running calls that this process waits on. All the waiters on
// one call share one watch and one read of its result.
type vigils struct {
	mu     sync.Mutex
	byCall map[string]*vigil
}

type vigil struct {
	waiters int
	cancel  context.CancelFunc
	done    chan struct{}
	seen    *sighting // set before done is closed; nil if the store was lost
}

// await returns a running call as it is once it no longer runs, or nil if ctx
// or the store ends first.
func (s *Store) await(ctx context.Context, running *Record) *sighting {
	if ctx.Err() != nil {
		return nil
	}
	v := s.joinVigil(running, budget.From(ctx))
	defer s.leaveVigil(running.ID, v)
	select {
	case <-v.done:
		return v.seen
	case <-ctx.Done():
		return nil
	}
}

// joinVigil counts the shared result in the lease of the first who waits.
func (s *Store) joinVigil(running *Record, lease *budget.Lease) *vigil {
	s.vigils.mu.Lock()
	defer s.vigils.mu.Unlock()
	v := s.vigils.byCall[running.ID]
	if v == nil {
		ctx, cancel := context.WithCancel(budget.NewContext(s.life, lease))
		v = &vigil{cancel: cancel, done: make(chan struct{})}
		if s.vigils.byCall == nil {
			s.vigils.byCall = map[string]*vigil{}
		}
		s.vigils.byCall[running.ID] = v
		go func() {
			v.seen = s.watch(ctx, running)
			s.vigils.forget(running.ID, v)
			close(v.done)
		}()
	}
	v.waiters++
	return v
}

func (s *Store) leaveVigil(id string, v *vigil) {
	s.vigils.mu.Lock()
	defer s.vigils.mu.Unlock()
	if v.waiters--; v.waiters == 0 {
		v.cancel()
		if s.vigils.byCall[id] == v {
			delete(s.vigils.byCall, id)
		}
	}
}

func (all *vigils) forget(id string, v *vigil) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byCall[id] == v {
		delete(all.byCall, id)
	}
}

// watch follows one record until it no longer runs. The watch only says when
// to read: it starts from now, which etcd serves at once where a past revision
// waits for a periodic catch-up, and the read after it covers the gap.
func (s *Store) watch(ctx context.Context, running *Record) *sighting {
	changes := s.changes(ctx, callsPrefix+running.ID)
	for {
		select {
		case <-changes:
		case <-time.After(vigilPoll):
		case <-ctx.Done():
			return nil
		}
		seen, err := s.inspect(ctx, running.ID)
		if err != nil {
			return nil
		}
		if seen.prior.Status != Running {
			return seen
		}
	}
}

// changes signals once a watch on the key stands, and after each change, until
// ctx ends. Signals are merged, and stop if the watch breaks, so whoever takes
// them polls as well.
func (s *Store) changes(ctx context.Context, key string, options ...clientv3.OpOption) <-chan struct{} {
	signals := make(chan struct{}, 1)
	go func() {
		for range s.client.Watch(clientv3.WithRequireLeader(ctx), key, append(options, clientv3.WithCreatedNotify())...) {
			select {
			case signals <- struct{}{}:
			default:
			}
		}
	}()
	return signals
}
