package envoy

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"testing"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listener "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

type stream = discovery.AggregatedDiscoveryService_StreamAggregatedResourcesClient

// serve returns a server, and a function that opens a stream to it with a request.
func serve(t *testing.T) (*Server, func(agent, typeURL string, names ...string) stream) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	port, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := NewServer(testConfig, []string{"a.example"}, slog.New(slog.DiscardHandler))
	go func() { _ = server.Serve(ctx, port) }()
	conn, err := grpc.NewClient(port.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return server, func(agent, typeURL string, names ...string) stream {
		s, err := discovery.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(ctx)
		if err == nil {
			err = s.Send(&discovery.DiscoveryRequest{Node: &core.Node{Id: "n", UserAgentName: agent}, TypeUrl: typeURL, ResourceNames: names})
		}
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
}

// only reads a response of one resource, and acknowledges it.
func only(t *testing.T, s stream, into proto.Message, names ...string) {
	t.Helper()
	response, err := s.Recv()
	if err != nil || len(response.Resources) != 1 {
		t.Fatalf("got %v, %v", response, err)
	}
	if err = response.Resources[0].UnmarshalTo(into); err == nil {
		err = s.Send(&discovery.DiscoveryRequest{TypeUrl: response.TypeUrl, VersionInfo: response.VersionInfo, ResponseNonce: response.Nonce, ResourceNames: names})
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestEnvoyGetsNewRoutesOnReload(t *testing.T) {
	server, open := serve(t)
	s := open("envoy", resource.RouteType, egress)
	var config route.RouteConfiguration
	only(t, s, &config, egress)
	if got := pick(&config, "b.example", false).GetCluster(); got != directCluster {
		t.Fatalf("before the reload, b.example goes to %q", got)
	}
	server.SetHosts([]string{"b.example"})
	only(t, s, &config, egress)
	if got := pick(&config, "b.example", false).GetCluster(); got != sidecarCluster {
		t.Fatalf("after the reload, b.example goes to %q", got)
	}
}

func TestEachKindOfClientGetsItsOwnListeners(t *testing.T) {
	_, open := serve(t)
	var got listener.Listener
	for _, target := range []string{"a.example:1", "b.example:2"} {
		only(t, open("gRPC Go", resource.ListenerType, target), &got, target)
		if got.Name != target || got.ApiListener == nil {
			t.Errorf("a gRPC client of %s got %v", target, &got)
		}
	}
	only(t, open("envoy", resource.ListenerType), &got)
	if got.Name != egress {
		t.Errorf("Envoy got %v", &got)
	}
}

func TestTargetsAreBounded(t *testing.T) {
	_, open := serve(t)
	var targets []string
	for i := range maxTargets + 1 {
		targets = append(targets, fmt.Sprintf("host-%d.example", i))
	}
	if _, err := open("gRPC Go", resource.ListenerType, targets...).Recv(); status.Code(err) != codes.ResourceExhausted {
		t.Fatalf("got %v", err)
	}
	only(t, open("gRPC Go", resource.ListenerType, "a.example"), new(listener.Listener), "a.example")
}
