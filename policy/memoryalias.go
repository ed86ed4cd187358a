package policy

import (
	"net/netip"
	"slices"
	"strings"
)

// Resolver returns the addresses of a name or an IP address, or none.
type Resolver func(name string) []netip.Addr

// WithMemoryAlias returns a policy in which the call's host is one more name of
// the memory service that it resolves to. It returns nil if there is none, or
// if the call is known to go there already.
func (p *Plan) WithMemoryAlias(resolve Resolver) *Policy {
	services := p.policy.config.Memory
	if p.memory != nil || len(services) == 0 {
		return nil
	}
	at := destinationOf(p.Call).dialled
	for i, service := range services {
		j := slices.IndexFunc(service.Host, func(h hostPattern) bool { return at.mayResolveTo(&h) && at.resolvesTo(&h, resolve) })
		if j < 0 {
			continue
		}
		aliased, widened := *p.policy, *service
		widened.Host = []hostPattern{service.Host[j]}
		widened.Host[0].aliases = append(slices.Clip(widened.Host[0].aliases), glob(at.name))
		aliased.config.Memory = slices.Clone(services)
		aliased.config.Memory[i] = &widened
		return &aliased
	}
	return nil
}

// mayResolveTo reports whether one IP address would make the two one service.
// Unrelated names often share an address, behind a gateway that tells them
// apart. So one must be the other with a search domain, or a bare address.
func (a address) mayResolveTo(pattern *hostPattern) bool {
	name := string(pattern.name)
	if a.port == "" || !pattern.isExact() || pattern.port != "" && pattern.port != a.port {
		return false
	}
	return strings.HasPrefix(name, a.name+".") || strings.HasPrefix(a.name, name+".") ||
		pattern.port != "" && (isBareAddress(name) || isBareAddress(a.name))
}

func isBareAddress(name string) bool {
	_, err := netip.ParseAddr(name)
	return err == nil || name == "localhost"
}

func (a address) resolvesTo(pattern *hostPattern, resolve Resolver) bool {
	declared := resolve(string(pattern.name))
	return slices.ContainsFunc(resolve(a.name), func(ip netip.Addr) bool {
		return slices.Contains(declared, ip) || slices.Contains(pattern.aliases, glob(ip.String()))
	})
}
