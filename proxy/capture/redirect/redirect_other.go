//go:build !linux

package redirect

import (
	"errors"
	"net"
	"net/netip"
)

var errNotLinux = errors.New("transparent capture needs Linux")

// Install needs Linux.
func Install(Rules) error { return errNotLinux }

// Remove needs Linux.
func Remove() error { return errNotLinux }

// Destination needs Linux.
func Destination(net.Conn) (netip.AddrPort, error) { return netip.AddrPort{}, errNotLinux }
