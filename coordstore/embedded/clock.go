package embedded

import (
	"context"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// ClockHeader is the gRPC header in which a member gives its time, in RFC 3339,
// with its status. etcd's own API has no clock.
const ClockHeader = "semel-clock"

func tellTime(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if _, asked := request.(*etcdserverpb.StatusRequest); asked {
		_ = grpc.SetHeader(ctx, metadata.Pairs(ClockHeader, time.Now().UTC().Format(time.RFC3339Nano))) // the status matters more
	}
	return handle(ctx, request)
}
