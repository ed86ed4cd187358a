package coordstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/semel-proxy/semel/adapters"
)

// Writes of one document wait in line. Each has a ticket on its owner's lease,
// and watches only the ticket before its own; the first watches the hold. So
// they are served as they came, and the end of a write wakes one waiter.

// ErrNoTurn means that a write's wait was over before its turn came.
var ErrNoTurn = errors.New("other writes still hold the document")

// Want is a write that wants its turn at a document.
type Want struct {
	Key string
	// Document has the names under which the document is listed.
	Document Version
	// Until is when to stop waiting. Timeout is how long the turn may take, and
	// SettlesIn how long after that the write could still land.
	Until              time.Time
	Timeout, SettlesIn time.Duration
	// OnWait, if set, is called when the write starts to wait.
	OnWait func()
}

// queuer is one write on its way to the front.
type queuer struct {
	*Store
	want   *Want
	record *Record
	place  int64 // the CreateRevision of its ticket, or 0

	watched string
	signals <-chan struct{}
	unwatch context.CancelFunc
}

// line is what one read showed of a document.
type line struct {
	version Version
	hold    *hold
	ahead   *mvccpb.KeyValue // the ticket just before this write's
	lease   clientv3.LeaseID
}

// AwaitTurn returns once the attempt alone may write the document.
func (a *Attempt) AwaitTurn(ctx context.Context, want *Want) (*Turn, error) {
	q := &queuer{Store: a.store, want: want, record: a.record, unwatch: func() {}}
	defer func() { q.unwatch() }()
	for {
		turn, err := q.step(ctx)
		if turn != nil {
			return turn, nil
		}
		if err != nil {
			q.withdraw()
			return nil, err
		}
	}
}

func (q *queuer) queue() string  { return queuesPrefix + q.want.Key + "/" }
func (q *queuer) ticket() string { return q.queue() + q.record.Attempt }

// step looks at the line, and does the one thing that it calls for.
func (q *queuer) step(ctx context.Context) (*Turn, error) {
	seen, err := q.look(ctx)
	now := time.Now()
	switch {
	case err != nil:
		return nil, err
	case seen.ahead == nil && seen.hold.over(now):
		return q.admit(ctx, seen)
	case !now.Before(q.want.Until):
		if seen.hold != nil {
			_, _ = q.mourn(ctx, q.want.Key, seen.hold) // for the next to come
		}
		return nil, ErrNoTurn
	case q.place == 0:
		return nil, q.join(ctx, seen.lease)
	case seen.ahead != nil:
		return nil, q.awaitTicket(ctx, seen.ahead)
	}
	if mourned, err := q.mourn(ctx, q.want.Key, seen.hold); mourned || err != nil {
		return nil, err
	}
	return nil, q.awaitChange(ctx, holdsPrefix+q.want.Key, time.Until(seen.hold.end()))
}

func (q *queuer) look(ctx context.Context) (seen line, err error) {
	before := append(clientv3.WithLastCreate(), clientv3.WithMaxCreateRev(max(q.place-1, 0))) // 0 is no bound
	reply, err := q.read(ctx,
		clientv3.OpGet(ownersPrefix+q.record.Owner), clientv3.OpGet(versionsPrefix+q.want.Key),
		clientv3.OpGet(holdsPrefix+q.want.Key), clientv3.OpGet(q.queue(), before...))
	if err != nil {
		return seen, err
	}
	if found(reply, 0) == nil {
		return seen, fmt.Errorf("%w: the claim lapsed while the write waited", ErrUnavailable)
	}
	seen.lease, seen.ahead = clientv3.LeaseID(found(reply, 0).Lease), found(reply, 3)
	if seen.version, err = q.openVersion(found(reply, 1)); err == nil {
		seen.hold, err = decodeHold(found(reply, 2))
	}
	return seen, err
}

// join takes a ticket, which says until when it is good.
func (q *queuer) join(ctx context.Context, lease clientv3.LeaseID) error {
	if q.want.OnWait != nil {
		q.want.OnWait()
	}
	get := clientv3.OpGet(q.ticket())
	put := clientv3.OpPut(q.ticket(), q.want.Until.UTC().Format(time.RFC3339Nano), clientv3.WithLease(lease))
	// A caller that hangs up must not leave the answer, and so the ticket, unknown.
	reply, err := q.commit(context.WithoutCancel(ctx), txn{
		when: []clientv3.Cmp{at(q.ticket(), 0)}, then: []clientv3.Op{put, get}, otherwise: []clientv3.Op{get},
	})
	if err == nil {
		q.place = found(reply, len(reply.Responses)-1).CreateRevision
	}
	return err
}

// awaitTicket waits for the write ahead, and removes a ticket that it left behind.
func (q *queuer) awaitTicket(ctx context.Context, ahead *mvccpb.KeyValue) error {
	if until, _ := time.Parse(time.RFC3339Nano, string(ahead.Value)); time.Since(until) > patience+maxSkew {
		_, err := q.commit(ctx, txn{then: []clientv3.Op{clientv3.OpDelete(string(ahead.Key))}})
		return err
	}
	return q.awaitChange(ctx, string(ahead.Key), vigilPoll)
}

// awaitChange returns when the key may have changed, and after most at the latest.
func (q *queuer) awaitChange(ctx context.Context, key string, most time.Duration) error {
	if q.watched != key {
		q.unwatch()
		var watching context.Context
		watching, q.unwatch = context.WithCancel(q.life)
		q.watched, q.signals = key, q.changes(watching, key)
	}
	select {
	case <-q.signals:
	case <-time.After(min(most, vigilPoll, time.Until(q.want.Until))):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// admit takes the hold, if the version and the hold are still as they were seen.
// It returns nil if another write was first.
func (q *queuer) admit(ctx context.Context, seen line) (*Turn, error) {
	key := holdsPrefix + q.want.Key
	mine := hold{
		Format: format, Token: q.record.Attempt, Agent: q.record.Agent, Session: q.record.Session, Owner: q.record.Owner,
		Over: time.Now().Add(q.want.Timeout), SettlesIn: q.want.SettlesIn,
	}
	var heldAt int64
	if seen.hold != nil {
		heldAt = seen.hold.revision
	}
	t := txn{
		when: []clientv3.Cmp{
			at(versionsPrefix+q.want.Key, seen.version.Revision), at(key, heldAt),
			clientv3.Compare(clientv3.CreateRevision(ownersPrefix+mine.Owner), ">", 0),
		},
		then:      []clientv3.Op{putJSON(key, mine), clientv3.OpDelete(q.ticket())},
		otherwise: []clientv3.Op{clientv3.OpGet(key)},
	}
	turnOf := func(reply *clientv3.TxnResponse) (*Turn, error) {
		if mine.revision = reply.Header.Revision; !reply.Succeeded {
			stored, err := decodeHold(found(reply, 0))
			if stored == nil || stored.Token != mine.Token || stored.Owner == "" {
				return nil, err
			}
			mine.revision = stored.revision // an earlier try was committed
		}
		by := Writer{Call: q.record.ID, Agent: q.record.Agent, Session: q.record.Session}
		return &Turn{Prior: seen.version, store: q.Store, want: q.want, hold: mine, by: by}, nil
	}

	reply, err := q.commit(context.WithoutCancel(ctx), t)
	if err == nil {
		return turnOf(reply)
	}
	// Until it is answered the first try can still be committed, as with a claim.
	q.background.start(func() {
		_ = q.persist(func() error { // else the hold ends with this process's lease
			reply, err := q.commit(q.life, t)
			if err != nil {
				return err
			}
			turn, err := turnOf(reply)
			if turn != nil {
				turn.End(adapters.Failed, false)
			}
			return err
		})
	})
	return nil, err
}

// withdraw gives up the ticket, if there is one.
func (q *queuer) withdraw() {
	q.background.start(func() {
		_ = q.persist(func() error { // else it goes with this process's lease
			_, err := q.commit(q.life, txn{then: []clientv3.Op{clientv3.OpDelete(q.ticket())}})
			return err
		})
	})
}
