// Package launcher gives a command its connection to etcd: to a cluster, with
// [Dial], or to the store that all users of a state folder share, with [Join].
//
// The shared store is this same binary running [Serve] in a process of its own.
// Nothing supervises it. Whichever user finds its socket dead starts it, and it
// stops when it finds that it has no users. All of that rests on file locks,
// which the kernel frees however their holder dies:
//
//	store/users.lock   shared by every user; the store takes it alone to stop
//	store/start.lock   held by the one user that is starting the store
//	store/data/lock    held by the store
package launcher

import (
	"errors"
	"io"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// Connection is an etcd client that reconnects by itself.
type Connection struct {
	Client *clientv3.Client
	user   io.Closer // nil for a cluster
}

// Close closes the client and, for the shared store, stops being its user.
func (c *Connection) Close() error {
	err := c.Client.Close()
	if c.user != nil {
		err = errors.Join(err, c.user.Close())
	}
	return err
}

// clientConfig returns settings under which a store that is back is found
// within half a second. By default gRPC would wait for up to two minutes.
func clientConfig(endpoints []string) clientv3.Config {
	return clientv3.Config{
		Endpoints: endpoints,
		Logger:    zap.NewNop(), // every failure also comes back as an error
		DialOptions: []grpc.DialOption{
			// The proxy variables are for the agent's calls, and may name a sidecar.
			grpc.WithNoProxy(),
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 400 * time.Millisecond},
				MinConnectTimeout: 5 * time.Second,
			}),
		},
	}
}
