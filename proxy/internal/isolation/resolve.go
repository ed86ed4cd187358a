package isolation

import (
	"context"
	"net"
	"net/netip"
	"time"
)

const (
	resolvePatience = 5 * time.Second
	resolveEvery    = 30 * time.Second
)

type resolved struct {
	addresses []netip.Addr
	at        time.Time
}

// Resolve is a [policy.Resolver]. While DNS fails, its last answer stands.
func (g *Guard) Resolve(name string) []netip.Addr {
	last, _ := g.names.Get(name)
	if time.Since(last.at) < resolveEvery {
		return last.addresses
	}
	ctx, cancel := context.WithTimeout(context.Background(), resolvePatience)
	defer cancel()
	if addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", name); err == nil {
		for i, address := range addresses {
			addresses[i] = address.Unmap()
		}
		last.addresses = addresses
	}
	g.names.Add(name, resolved{last.addresses, time.Now()})
	return last.addresses
}
