package main

import (
	"math"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/semel-proxy/semel/proxy/capture/redirect"
)

type redirectFlags struct {
	to           uint16
	users, ports []uint
	networks     []string
	remove       bool
}

func newRedirectCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "redirect",
		Short: "Send this network namespace's outbound TCP to a transparent sidecar",
		Long: `Install nftables rules that send outbound TCP connections, IPv4 and IPv6, to
'semel proxy --transparent'. Connections to local addresses are left alone.

This changes the rules of the whole network namespace that it runs in, so it is
meant for a container's or a pod's. For one command on a shared machine, use
'semel run --capture netns'. It needs Linux and the NET_ADMIN capability.`,
		Example: `  semel redirect --to 15364 --except-user 7363
  semel redirect --remove`,
	}
	var f redirectFlags
	flags := command.Flags()
	flags.Uint16Var(&f.to, "to", 0, "the `PORT` of the sidecar's --transparent address")
	flags.UintSliceVar(&f.users, "except-user", nil, "the `UID` that the sidecar runs as, and any others to leave alone")
	flags.UintSliceVar(&f.ports, "except-port", nil, "leave connections to these `PORTS` alone")
	flags.StringSliceVar(&f.networks, "except-network", nil, "leave connections to these addresses or `NETWORKS` alone")
	flags.BoolVar(&f.remove, "remove", false, "remove the rules")
	command.RunE = func(*cobra.Command, []string) error {
		if f.remove {
			return redirect.Remove()
		}
		rules, err := f.rules()
		if err != nil {
			return err
		}
		return redirect.Install(rules)
	}
	return command
}

func (f redirectFlags) rules() (redirect.Rules, error) {
	rules := redirect.Rules{Port: f.to}
	if f.to == 0 || len(f.users) == 0 {
		return rules, usagef("give --to, and the sidecar's own user in --except-user, or its connections would come back to it")
	}
	for _, user := range f.users {
		if user > math.MaxUint32 {
			return rules, usagef("--except-user: %d is not a user ID", user)
		}
		rules.ExceptUsers = append(rules.ExceptUsers, uint32(user))
	}
	for _, port := range f.ports {
		if port > math.MaxUint16 {
			return rules, usagef("--except-port: %d is not a port", port)
		}
		rules.ExceptPorts = append(rules.ExceptPorts, uint16(port))
	}
	for _, text := range f.networks {
		network, err := netip.ParsePrefix(text)
		if address, notAddress := netip.ParseAddr(text); notAddress == nil {
			network, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return rules, usagef("--except-network: %q is not an address or a network such as 10.0.0.0/8", text)
		}
		rules.ExceptNetworks = append(rules.ExceptNetworks, network)
	}
	return rules, nil
}
