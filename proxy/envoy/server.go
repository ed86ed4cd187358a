// Package envoy tells Envoy, and gRPC clients that speak xDS, to send guarded
// hosts through the sidecar and everything else straight on.
//
// It routes to the sidecar rather than filtering with ext_proc, because Envoy
// drops an upstream call when its caller hangs up, which loses the outcome.
//
//	server := envoy.NewServer(config, policy.Hosts(), log)
//	go server.Serve(ctx, listener)
//	server.SetHosts(reloaded.Hosts())
package envoy

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	xds "github.com/envoyproxy/go-control-plane/pkg/server/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
)

// maxTargets bounds the names that all gRPC clients together may dial.
const maxTargets = 4096

// Config gives two addresses, as each client sees them.
type Config struct {
	Sidecar  netip.AddrPort // the sidecar's proxy port
	Listener netip.AddrPort // where Envoy takes the agent's requests
}

// resources are a snapshot's content, by type.
type resources = map[resource.Type][]types.Resource

// Server is an aggregated discovery service. It is safe for concurrent use.
type Server struct {
	config Config
	cache  cache.SnapshotCache
	log    *slog.Logger

	mu      sync.Mutex
	guarded []pattern
	dialled map[int64][]string // the targets of each gRPC client's stream
}

// NewServer returns a server for the given guarded hosts. Each is a name, in
// which * stands for any text, with or without a port.
func NewServer(config Config, hosts []string, log *slog.Logger) *Server {
	// In its ADS mode the cache would answer no client that wants only some listeners.
	s := &Server{config: config, cache: cache.NewSnapshotCache(false, byKind{}, nil), log: log, dialled: map[int64][]string{}}
	s.SetHosts(hosts)
	return s
}

// SetHosts replaces the guarded hosts, and tells all clients.
func (s *Server) SetHosts(hosts []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.guarded = patternsOf(hosts)
	s.publish(kindEnvoy, s.config.forEnvoy(s.guarded))
	s.publishTargets()
}

// Serve answers clients until ctx ends, and then returns nil.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := grpc.NewServer(
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 10 * time.Second, PermitWithoutStream: true}),
	)
	discovery.RegisterAggregatedDiscoveryServiceServer(server, xds.NewServer(ctx, s.cache, xds.CallbackFuncs{
		StreamRequestFunc: s.onRequest,
		StreamClosedFunc:  s.onClosed,
	}))
	defer context.AfterFunc(ctx, server.Stop)()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

// onRequest makes a listener for each target that a gRPC client names, since
// no list of them can be drawn from patterns.
func (s *Server) onRequest(stream int64, request *discovery.DiscoveryRequest) error {
	if refusal := request.GetErrorDetail(); refusal != nil {
		s.log.Warn("an xDS client rejected its configuration", "node", request.GetNode().GetId(), "type", request.GetTypeUrl(), "error", refusal.GetMessage())
	}
	if request.GetTypeUrl() != resource.ListenerType || (byKind{}).ID(request.GetNode()) != kindGRPC {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.targets()
	s.dialled[stream] = request.GetResourceNames()
	switch after := s.targets(); {
	case len(after) > maxTargets:
		delete(s.dialled, stream)
		return status.Errorf(codes.ResourceExhausted, "gRPC clients may name at most %d targets in all", maxTargets)
	case !slices.Equal(before, after):
		s.publishTargets()
	}
	return nil
}

// onClosed leaves the stream's targets in the snapshot until the next change.
func (s *Server) onClosed(stream int64, _ *core.Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.dialled, stream)
}

func (s *Server) targets() []string {
	all := slices.Concat(slices.Collect(maps.Values(s.dialled))...)
	slices.Sort(all)
	return slices.Compact(all)
}

func (s *Server) publishTargets() {
	s.publish(kindGRPC, s.config.forGRPC(s.guarded, s.targets()))
}

// publish versions a snapshot by its content, so that a client which comes
// from another replica is sent it exactly if it differs.
func (s *Server) publish(kind string, content resources) {
	version := sha256.New()
	for _, typeURL := range slices.Sorted(maps.Keys(content)) {
		for _, item := range content[typeURL] {
			encoded, _ := cache.MarshalResource(item) // sending it would report the same error
			version.Write(encoded)
		}
	}
	snapshot, err := cache.NewSnapshot(fmt.Sprintf("%.8x", version.Sum(nil)), content)
	if err == nil {
		err = s.cache.SetSnapshot(context.Background(), kind, snapshot)
	}
	if err != nil {
		s.log.Error("could not update the xDS configuration", "error", err)
	}
}

const (
	kindEnvoy = "envoy"
	kindGRPC  = "grpc"
)

// byKind gives all Envoys one snapshot and all gRPC clients another. Neither
// can use the other's listeners.
type byKind struct{}

func (byKind) ID(node *core.Node) string {
	if strings.HasPrefix(node.GetUserAgentName(), "gRPC") {
		return kindGRPC
	}
	return kindEnvoy
}
