package main

import (
	"context"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/semel-proxy/semel/proxy/envoy"
)

type xdsFlags struct{ address, sidecar, listener string }

func addXDSFlags(command *cobra.Command) *xdsFlags {
	f := &xdsFlags{}
	flags := command.Flags()
	flags.StringVar(&f.address, "xds", "", "an `ADDR` on which to serve Envoy's ADS, with no TLS")
	flags.StringVar(&f.sidecar, "xds-sidecar", "127.0.0.1:8080", "the `IP:PORT` at which each xDS client reaches its sidecar")
	flags.StringVar(&f.listener, "xds-listener", "127.0.0.1:10000", "the `IP:PORT` on which each Envoy takes its agent's requests")
	return f
}

func (c *control) startXDS(ctx context.Context, f *xdsFlags) (err error) {
	if f.address == "" {
		return nil
	}
	var config envoy.Config
	if config.Sidecar, err = netip.ParseAddrPort(f.sidecar); err != nil {
		return usagef("--xds-sidecar %q is not IP:PORT, such as 127.0.0.1:8080", f.sidecar)
	}
	if config.Listener, err = netip.ParseAddrPort(f.listener); err != nil {
		return usagef("--xds-listener %q is not IP:PORT, such as 127.0.0.1:10000", f.listener)
	}
	listener, err := c.listen("xds", f.address)
	if err != nil {
		return err
	}
	server := envoy.NewServer(config, c.policy.Policy().Hosts(), c.log)
	c.onReload = append(c.onReload, func() { server.SetHosts(c.policy.Policy().Hosts()) })
	c.group.Go(func() error { return server.Serve(ctx, listener) })
	return nil
}
