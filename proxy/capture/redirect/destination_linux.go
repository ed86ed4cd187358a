package redirect

import (
	"encoding/binary"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// Destination returns the address that an accepted TCP connection was made to,
// before it was redirected.
func Destination(conn net.Conn) (netip.AddrPort, error) {
	raw, err := conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		return netip.AddrPort{}, err
	}
	read := destination6
	if conn.LocalAddr().(*net.TCPAddr).IP.To4() != nil {
		read = destination4
	}
	var destination netip.AddrPort
	var failure error
	if err := raw.Control(func(fd uintptr) { destination, failure = read(int(fd)) }); err != nil {
		return netip.AddrPort{}, err
	}
	return destination, os.NewSyscallError("getsockopt", failure)
}

// Package unix has no getter for a socket address, so these two borrow the
// getters of structures that have room for one.

func destination4(fd int) (netip.AddrPort, error) {
	option, err := unix.GetsockoptIPv6Mreq(fd, unix.SOL_IP, unix.SO_ORIGINAL_DST)
	if err != nil {
		return netip.AddrPort{}, err
	}
	sockaddr := option.Multiaddr
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(sockaddr[4:8])), binary.BigEndian.Uint16(sockaddr[2:4])), nil
}

func destination6(fd int) (netip.AddrPort, error) {
	// IP6T_SO_ORIGINAL_DST has the same number as SO_ORIGINAL_DST.
	option, err := unix.GetsockoptIPv6MTUInfo(fd, unix.SOL_IPV6, unix.SO_ORIGINAL_DST)
	if err != nil {
		return netip.AddrPort{}, err
	}
	port := binary.BigEndian.Uint16(binary.NativeEndian.AppendUint16(nil, option.Addr.Port))
	return netip.AddrPortFrom(netip.AddrFrom16(option.Addr.Addr), port), nil
}
