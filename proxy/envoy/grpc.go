package envoy

import (
	"cmp"
	"slices"
	"strconv"

	cluster "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	listener "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcm "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
)

// forGRPC serves clients that dial xds:///HOST:PORT, and ask for a listener of
// that name. Every target keeps its direct cluster, so that a reload never
// takes away one that a client still routes to.
func (c Config) forGRPC(guarded []pattern, targets []string) resources {
	all := resources{
		resource.ListenerType: nil,
		resource.ClusterType:  {c.sidecarCluster()},
		resource.EndpointType: {c.sidecarEndpoint()},
	}
	for _, target := range targets {
		name, port := split(target)
		port = cmp.Or(port, "443") // as gRPC's own resolver has it
		number, err := strconv.ParseUint(port, 10, 16)
		if name == "" || err != nil {
			continue // the client reports that there is no such listener
		}
		way := directCluster + "/" + target
		all[resource.ClusterType] = append(all[resource.ClusterType], &cluster.Cluster{
			Name:                 way,
			ClusterDiscoveryType: &cluster.Cluster_Type{Type: cluster.Cluster_LOGICAL_DNS},
			LoadAssignment:       oneEndpoint(way, socket(name, uint16(number))),
			CircuitBreakers:      noBreakers(),
		})
		if slices.ContainsFunc(guarded, func(p pattern) bool { return p.matches(name, port) }) {
			way = sidecarCluster
		}
		all[resource.ListenerType] = append(all[resource.ListenerType], apiListener(target, way))
	}
	return all
}

func apiListener(target, clusterName string) *listener.Listener {
	return &listener.Listener{Name: target, ApiListener: &listener.ApiListener{ApiListener: pack(&hcm.HttpConnectionManager{
		StatPrefix:  "semel",
		HttpFilters: []*hcm.HttpFilter{routerFilter()},
		RouteSpecifier: &hcm.HttpConnectionManager_RouteConfig{RouteConfig: &route.RouteConfiguration{
			Name:         target,
			VirtualHosts: []*route.VirtualHost{{Name: target, Domains: []string{"*"}, Routes: []*route.Route{routeTo(clusterName)}}},
		}},
	})}}
}
