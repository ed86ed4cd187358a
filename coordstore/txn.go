package coordstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/semel-proxy/semel/adapters/budget"
)

const (
	// tryTimeout is far below etcd's own seven seconds, which is how long a
	// proposal that a dying leader dropped would otherwise be waited for.
	tryTimeout = 2 * time.Second
	// pageSize is how many keys one read of a range returns.
	pageSize = 1000
)

// txn is an etcd transaction that is safe to repeat: one that only reads, or
// one whose own commit makes its compares fail or changes nothing further.
type txn struct {
	when            []clientv3.Cmp
	then, otherwise []clientv3.Op
}

// commit runs a transaction until it is answered, for no longer than patience.
// After an error it may have been committed, or may yet be. A failed compare
// may likewise be the work of an earlier try.
func (s *Store) commit(ctx context.Context, t txn) (*clientv3.TxnResponse, error) {
	if deadline, ok := ctx.Deadline(); !ok || time.Until(deadline) > patience {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	if err := s.check(ctx); err != nil {
		return nil, err
	}
	return s.repeat(ctx, t)
}

// read returns the results of some gets, all at one revision. If the context has a
// lease, it may fail with a refusal for want of memory to open them.
func (s *Store) read(ctx context.Context, gets ...clientv3.Op) (*clientv3.TxnResponse, error) {
	reply, err := s.commit(ctx, txn{then: gets})
	for i := 0; err == nil && i < len(gets); i++ {
		err = s.makeRoom(budget.From(ctx), found(reply, i))
	}
	return reply, err
}

func (s *Store) repeat(ctx context.Context, t txn) (reply *clientv3.TxnResponse, err error) {
	send := s.sendShared
	err = retry(ctx, func(try context.Context) error {
		reply, err = send(try, t)
		send = s.send
		return err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		err = s.withCause(err)
	}
	return reply, err
}

// withCause adds why the client has no connection, which it reports as a deadline.
// A request that does not wait for one is told at once.
func (s *Store) withCause(timeout error) error {
	conn := s.client.ActiveConnection()
	if conn.GetState() != connectivity.TransientFailure {
		return timeout
	}
	ctx, cancel := context.WithTimeout(s.life, 20*time.Millisecond)
	defer cancel()
	if _, err := etcdserverpb.NewMaintenanceClient(conn).Status(ctx, &etcdserverpb.StatusRequest{}); status.Code(err) == codes.Unavailable {
		return fmt.Errorf("%w (%s)", timeout, status.Convert(err).Message())
	}
	return timeout
}

func (s *Store) send(ctx context.Context, t txn) (*clientv3.TxnResponse, error) {
	return s.client.Txn(ctx).If(t.when...).Then(t.then...).Else(t.otherwise...).Commit()
}

// retry makes a request until etcd answers it or ctx ends.
func retry(ctx context.Context, request func(context.Context) error) error {
	for {
		try, cancel := context.WithTimeout(ctx, tryTimeout)
		err := request(try)
		cancel()
		if err == nil {
			return nil
		}
		if tooLarge(err) {
			err = fmt.Errorf("%w: %w", ErrTooLarge, err)
		}
		if rejected(err) || errors.Is(err, rpctypes.ErrNoSpace) || !pause(ctx, 50*time.Millisecond) {
			return fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
	}
}

// rejected reports whether etcd turned a request down for good.
func rejected(err error) bool {
	code := status.Code(err)
	if known, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = known.Code()
	}
	return code == codes.InvalidArgument || code == codes.PermissionDenied || code == codes.OutOfRange ||
		errors.Is(err, ErrTooLarge) || errors.Is(err, ErrReplaced)
}

// tooLarge knows etcd's limit on a request, and gRPC's on either side.
func tooLarge(err error) bool {
	return errors.Is(err, rpctypes.ErrRequestTooLarge) ||
		status.Code(err) == codes.ResourceExhausted && strings.Contains(err.Error(), "larger than max")
}

// scan visits the keys from start up to end in order, a page at a time, while
// visit returns true.
func (s *Store) scan(ctx context.Context, start, end string, visit func(*mvccpb.KeyValue) (bool, error), options ...clientv3.OpOption) error {
	options = append(options, clientv3.WithRange(end), clientv3.WithLimit(pageSize))
	for {
		reply, err := s.read(ctx, clientv3.OpGet(start, options...))
		if err != nil {
			return err
		}
		page := reply.Responses[0].GetResponseRange()
		for _, kv := range page.Kvs {
			if more, err := visit(kv); err != nil || !more {
				return err
			}
		}
		if !page.More {
			return nil
		}
		start = string(page.Kvs[len(page.Kvs)-1].Key) + "\x00"
	}
}

// at compares a key's ModRevision. Revision 0 means that the key is absent.
func at(key string, revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(key), "=", revision)
}

// found returns the key that a reply's nth operation got, or nil.
func found(reply *clientv3.TxnResponse, n int) *mvccpb.KeyValue {
	if kvs := reply.Responses[n].GetResponseRange().GetKvs(); len(kvs) > 0 {
		return kvs[0]
	}
	return nil
}

func putJSON(key string, value any) clientv3.Op {
	put := clientv3.OpPut(key, "")
	put.WithValueBytes(mustJSON(value)) // as a string it would be copied twice
	return put
}

// mustJSON encodes one of this package's own types, which cannot fail.
func mustJSON(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

// pause sleeps for about the delay, and reports whether ctx outlasted it.
func pause(ctx context.Context, delay time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(delay + rand.N(delay/4+1)):
		return true
	}
}
