// Package redirect turns a network namespace's outbound TCP connections towards
// the sidecar, and tells the sidecar where each of them was going.
//
// [Install] changes the rules of the namespace that it runs in, which should be
// a pod's or one made for the agent. [Listen] opens the port that the rules
// point at, and [Destination] reads a connection's original address. All three
// need Linux.
package redirect

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"syscall"
)

// Rules say which connections are redirected, and to where.
type Rules struct {
	Port uint16 // the sidecar's, on 127.0.0.1 and ::1

	// Local also redirects connections to the namespace's own addresses.
	Local bool

	ExceptUsers    []uint32 // the sidecar's own user must be one, if it dials from this namespace
	ExceptPorts    []uint16
	ExceptNetworks []netip.Prefix

	// Gate, if set, has a program decide about each connection to a loopback address.
	Gate *Gate
}

// Gate holds a connection's first packet in a netfilter queue. The connection
// is redirected unless the queue's reader gives that packet Mark.
type Gate struct {
	Queue uint16
	Mark  uint32
}

// ErrNotRedirected is the error of a connection that was made to the sidecar's
// port itself. Sending it on to its destination would never end.
var ErrNotRedirected = errors.New("the connection was not redirected: it was made to the transparent port itself")

// Listen opens an address for redirected connections. The kernel sends them to
// the loopback address of their own family, so for a loopback address Listen
// returns one listener for each family that the namespace has.
func Listen(address string) ([]net.Listener, error) {
	const attempts = 16
	_, asked, _ := net.SplitHostPort(address)
	for attempt := 1; ; attempt++ {
		first, err := net.Listen("tcp", address)
		if err != nil {
			return nil, err
		}
		bound := first.Addr().(*net.TCPAddr)
		if !bound.IP.IsLoopback() {
			return []net.Listener{first}, nil
		}
		other := "::1"
		if bound.IP.To4() == nil {
			other = "127.0.0.1"
		}
		second, err := net.Listen("tcp", net.JoinHostPort(other, strconv.Itoa(bound.Port)))
		switch {
		case err == nil:
			return []net.Listener{first, second}, nil
		case errors.Is(err, syscall.EADDRNOTAVAIL), errors.Is(err, syscall.EAFNOSUPPORT):
			return []net.Listener{first}, nil
		}
		first.Close()
		// A port that the kernel chose for one family may be taken in the other.
		if asked != "0" || attempt == attempts {
			return nil, err
		}
	}
}

// Diverted is [Destination] for a sidecar that dials from the namespace that
// it listens in. It fails with [ErrNotRedirected] where that would loop.
func Diverted(conn net.Conn) (netip.AddrPort, error) {
	destination, err := Destination(conn)
	local := conn.LocalAddr().(*net.TCPAddr).AddrPort()
	switch {
	case errors.Is(err, syscall.ENOENT): // connection tracking has never seen it
		return netip.AddrPort{}, ErrNotRedirected
	case err != nil:
		return netip.AddrPort{}, fmt.Errorf("read the original destination: %w", err)
	case destination.Port() == local.Port() && (destination.Addr().IsLoopback() || destination.Addr() == local.Addr().Unmap().WithZone("")):
		return netip.AddrPort{}, ErrNotRedirected
	}
	return destination, nil
}
