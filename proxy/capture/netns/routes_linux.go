package netns

import (
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// The namespace's own addresses. Resolvers ask only for the families of which
// they find an address other than loopback. The first is the dummy address of
// RFC 7600, and the second is private, which makes resolvers prefer IPv4.
const (
	ownAddress4 = "192.0.0.8/32"
	ownAddress6 = "fd73:656d:656c::1/128"
)

// routedNetworks lists the IPv6 networks that this namespace has a route to.
// The command gets no others: a redirected connection always opens, so the
// command would never fall back to IPv4 from an address that we cannot reach.
func routedNetworks() ([]string, error) {
	everyTable := &netlink.Route{Table: unix.RT_TABLE_UNSPEC}
	routes, err := netlink.RouteListFiltered(netlink.FAMILY_V6, everyTable, netlink.RT_FILTER_TABLE)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil, fmt.Errorf("list routes: %w", err)
	}
	var networks []string
	for _, route := range routes {
		usable := route.Family == netlink.FAMILY_V6 && (route.Type == unix.RTN_UNICAST || route.Type == unix.RTN_LOCAL)
		if usable && route.Dst != nil && (route.Dst.IP.IsGlobalUnicast() || route.Dst.IP.IsUnspecified()) {
			networks = append(networks, route.Dst.String())
		}
	}
	slices.Sort(networks)
	return slices.Compact(networks), nil
}

// routeAllToLoopback makes every IPv4 address, and the given IPv6 networks,
// local. TCP then meets the redirect, DNS meets the relay, and other UDP is
// refused at once, so that QUIC clients fall back to TCP.
func routeAllToLoopback(networks6 []string) error {
	loopback, err := netlink.LinkByName("lo")
	if err == nil {
		err = netlink.LinkSetUp(loopback)
	}
	if err == nil {
		err = routeLocally(loopback, ownAddress4, []string{"0.0.0.0/0"})
	}
	if err == nil && len(networks6) > 0 {
		err = routeLocally(loopback, ownAddress6, networks6)
	}
	if err != nil {
		return fmt.Errorf("set up the namespace's routes: %w", err)
	}
	return nil
}

func routeLocally(link netlink.Link, source string, networks []string) error {
	address, err := netlink.ParseAddr(source)
	if err != nil {
		return err
	}
	address.Flags = unix.IFA_F_NODAD // usable at once
	if err := netlink.AddrAdd(link, address); err != nil {
		return err
	}
	for _, network := range networks {
		_, destination, err := net.ParseCIDR(network)
		if err != nil {
			return err
		}
		err = netlink.RouteReplace(&netlink.Route{
			LinkIndex: link.Attrs().Index, Dst: destination, Src: address.IP,
			Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST, Table: unix.RT_TABLE_MAIN,
		})
		if err != nil {
			return err
		}
	}
	return nil
}
