package coordstore

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
)

// leaseSeconds is how long a dead process's calls still look as if they run.
const leaseSeconds = 10

// ownership is this process's sign of life: one key on one lease, whatever the
// number of calls. It is taken at the first claim, so a sidecar that guards
// nothing costs etcd nothing.
type ownership struct {
	current atomic.Pointer[tenure]
	turn    chan struct{} // held while a lease is being taken
}

type tenure struct {
	name    string
	session *concurrency.Session
}

func newOwnership() ownership { return ownership{turn: make(chan struct{}, 1)} }

func (o *ownership) living() *tenure {
	if current := o.current.Load(); current != nil && current.session.Ctx().Err() == nil {
		return current
	}
	return nil
}

// owner returns the name under which this process claims calls. It gets a new
// one whenever its lease is lost.
func (s *Store) owner(ctx context.Context) (string, error) {
	if current := s.ownership.living(); current != nil {
		return current.name, nil
	}
	select {
	case s.ownership.turn <- struct{}{}:
		defer func() { <-s.ownership.turn }()
	case <-ctx.Done():
		return "", fmt.Errorf("%w: %w", ErrUnavailable, ctx.Err())
	}
	if current := s.ownership.living(); current != nil {
		return current.name, nil
	}

	// A claim needs a lease, and no lease outlives the data, so this is the time to look.
	if err := s.recheck(ctx); err != nil {
		return "", err
	}
	lease, err := s.grant(ctx)
	if err != nil {
		return "", err
	}
	name := rand.Text()
	if _, err := s.commit(ctx, txn{then: []clientv3.Op{clientv3.OpPut(ownersPrefix+name, "", clientv3.WithLease(lease))}}); err != nil {
		return "", err
	}
	session, err := concurrency.NewSession(s.client, concurrency.WithLease(lease), concurrency.WithContext(s.life))
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	s.ownership.current.Store(&tenure{name: name, session: session})
	return name, nil
}

func (s *Store) grant(ctx context.Context) (lease clientv3.LeaseID, err error) {
	err = retry(ctx, func(try context.Context) error {
		granted, err := s.client.Grant(try, leaseSeconds)
		if err == nil {
			lease = granted.ID
		}
		return err
	})
	return lease, err
}

// disown forgets a name whose lease is found to have ended.
func (s *Store) disown(name string) {
	if current := s.ownership.current.Load(); current != nil && current.name == name {
		current.session.Orphan()
	}
}

// resign ends the lease at once, so that nobody waits for it to run out.
func (s *Store) resign() {
	if current := s.ownership.current.Swap(nil); current != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_, _ = s.client.Revoke(ctx, current.session.Lease()) // it runs out by itself
	}
}
