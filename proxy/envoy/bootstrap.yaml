# An Envoy bootstrap that takes everything else from `semel control --xds`.
#
#   envoy -c bootstrap.yaml
node:
  id: agent
  cluster: agents

dynamic_resources:
  ads_config:
    api_type: GRPC
    transport_api_version: V3
    grpc_services:
      - envoy_grpc: {cluster_name: semel-control}
  cds_config: {ads: {}, resource_api_version: V3}
  lds_config: {ads: {}, resource_api_version: V3}

static_resources:
  clusters:
    - name: semel-control
      type: STRICT_DNS
      dns_lookup_family: V4_PREFERRED
      connect_timeout: 5s
      load_assignment:
        cluster_name: semel-control
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    # In Kubernetes: semel-control.semel-system.svc
                    socket_address: {address: 127.0.0.1, port_value: 18000}
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options:
              connection_keepalive: {interval: 30s, timeout: 10s}
