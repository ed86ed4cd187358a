package envoy

import (
	"math"
	"net/netip"
	"time"

	cluster "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpoint "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	router "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcm "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// The parts that Envoy and gRPC clients share.

const sidecarCluster = "semel"

func (c Config) sidecarCluster() *cluster.Cluster {
	return &cluster.Cluster{
		Name:                 sidecarCluster,
		ClusterDiscoveryType: &cluster.Cluster_Type{Type: cluster.Cluster_EDS},
		EdsClusterConfig:     &cluster.Cluster_EdsClusterConfig{EdsConfig: fromADS()},
		ConnectTimeout:       durationpb.New(5 * time.Second),
		CircuitBreakers:      noBreakers(),
	}
}

// noBreakers lifts the limit of 1,024 requests, which waiting duplicates can reach.
func noBreakers() *cluster.CircuitBreakers {
	most := wrapperspb.UInt32(math.MaxInt32)
	return &cluster.CircuitBreakers{Thresholds: []*cluster.CircuitBreakers_Thresholds{
		{MaxConnections: most, MaxPendingRequests: most, MaxRequests: most},
	}}
}

func (c Config) sidecarEndpoint() *endpoint.ClusterLoadAssignment {
	return oneEndpoint(sidecarCluster, addressOf(c.Sidecar))
}

func oneEndpoint(name string, address *core.Address) *endpoint.ClusterLoadAssignment {
	return &endpoint.ClusterLoadAssignment{ClusterName: name, Endpoints: []*endpoint.LocalityLbEndpoints{{
		// gRPC ignores a group that has no locality or no weight.
		Locality:            &core.Locality{},
		LoadBalancingWeight: wrapperspb.UInt32(1),
		LbEndpoints:         []*endpoint.LbEndpoint{{HostIdentifier: &endpoint.LbEndpoint_Endpoint{Endpoint: &endpoint.Endpoint{Address: address}}}},
	}}}
}

func addressOf(address netip.AddrPort) *core.Address {
	return socket(address.Addr().String(), address.Port())
}

func socket(host string, port uint16) *core.Address {
	return &core.Address{Address: &core.Address_SocketAddress{SocketAddress: &core.SocketAddress{
		Address: host, PortSpecifier: &core.SocketAddress_PortValue{PortValue: uint32(port)},
	}}}
}

// routeTo has no retry policy, and switches off the timeouts. Only the sidecar
// knows whether a call may be sent again, and how long to wait for it.
func routeTo(name string) *route.Route {
	return &route.Route{
		Match: &route.RouteMatch{PathSpecifier: &route.RouteMatch_Prefix{Prefix: "/"}},
		Action: &route.Route_Route{Route: &route.RouteAction{
			ClusterSpecifier: &route.RouteAction_Cluster{Cluster: name},
			Timeout:          durationpb.New(0),
			IdleTimeout:      durationpb.New(0),
		}},
	}
}

func routerFilter() *hcm.HttpFilter {
	return httpFilter("envoy.filters.http.router", &router.Router{SuppressEnvoyHeaders: true})
}

func httpFilter(name string, config proto.Message) *hcm.HttpFilter {
	return &hcm.HttpFilter{Name: name, ConfigType: &hcm.HttpFilter_TypedConfig{TypedConfig: pack(config)}}
}

func fromADS() *core.ConfigSource {
	return &core.ConfigSource{
		ResourceApiVersion:    core.ApiVersion_V3,
		ConfigSourceSpecifier: &core.ConfigSource_Ads{Ads: &core.AggregatedConfigSource{}},
	}
}

func pack(message proto.Message) *anypb.Any {
	packed, _ := anypb.New(message) // only invalid UTF-8 fails, and names come from YAML or protobuf
	return packed
}
