package coordstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// ErrUnused is returned by [OpenExisting] for an etcd that has no secret yet.
var ErrUnused = errors.New("the store has not been used yet")

// OpenExisting is [Open] for a process that only looks. It never sets the secret.
func OpenExisting(ctx context.Context, client *clientv3.Client, secret []byte, log *slog.Logger) (*Store, error) {
	reply, err := client.Get(ctx, metaKey, clientv3.WithCountOnly())
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if reply.Count == 0 {
		return nil, ErrUnused
	}
	return Open(ctx, client, secret, log)
}

// Room is what one member of etcd says of its space.
type Room struct {
	Usage
	// Full says that etcd has raised its alarm, and takes no writes.
	Full bool
}

// Crowded reports whether old data is being dropped early to make room.
func (r Room) Crowded() bool { return r.crowded() }

// Room is [ReadRoom] on the store's client.
func (s *Store) Room(ctx context.Context) (Room, error) { return ReadRoom(ctx, s.client) }

// ReadRoom asks one member, which answers from memory. Unlike [Store.Usage] it
// opens no connection, so a whole fleet can afford it.
func ReadRoom(ctx context.Context, client *clientv3.Client) (Room, error) {
	status, err := etcdserverpb.NewMaintenanceClient(client.ActiveConnection()).Status(ctx, &etcdserverpb.StatusRequest{})
	if err != nil {
		return Room{}, fmt.Errorf("%w: %w", ErrUnavailable, rpctypes.Error(err))
	}
	noSpace := func(alarm string) bool { return strings.Contains(alarm, etcdserverpb.AlarmType_NOSPACE.String()) }
	return Room{
		Usage: Usage{InUse: status.DbSizeInUse, Size: status.DbSize, Quota: cmp.Or(max(status.DbSizeQuota, 0), defaultQuota)},
		Full:  slices.ContainsFunc(status.Errors, noSpace),
	}, nil
}

// TryWrite reports whether etcd would take a claim now. Its compare always
// fails, so it needs a majority, a permission and room, but changes nothing.
func TryWrite(ctx context.Context, client *clientv3.Client) error {
	_, err := client.Txn(ctx).If(at(sweeperKey, -1)).Then(clientv3.OpPut(sweeperKey, "")).Commit()
	return err
}

// SilentMembers returns the client's endpoints that do not answer.
func SilentMembers(ctx context.Context, client *clientv3.Client) (silent []string) {
	for _, endpoint := range client.Endpoints() {
		try, cancel := context.WithTimeout(ctx, tryTimeout)
		if _, err := client.Status(try, endpoint); err != nil && !rejected(err) {
			silent = append(silent, endpoint)
		}
		cancel()
	}
	return silent
}
