package netns

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	dnsPort     = 53
	dnsTimeout  = 10 * time.Second
	maxQueries  = 256 // at a time; a resolver repeats one that is dropped
	maxDatagram = 64 << 10
)

// listenDNS opens a socket that receives the queries to every address, learns
// which address each was for, and may answer from it.
func listenDNS(ipv6 bool) (*net.UDPConn, error) {
	network, level, options := "udp4", unix.SOL_IP, []int{unix.IP_RECVORIGDSTADDR}
	if ipv6 {
		network, level, options = "udp6", unix.SOL_IPV6, []int{unix.IPV6_RECVORIGDSTADDR, unix.IPV6_FREEBIND}
	}
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var failure error
		err := raw.Control(func(fd uintptr) {
			for _, option := range options {
				failure = errors.Join(failure, unix.SetsockoptInt(int(fd), level, option, 1))
			}
		})
		return errors.Join(err, failure)
	}}
	conn, err := config.ListenPacket(context.Background(), network, fmt.Sprintf(":%d", dnsPort))
	if err != nil {
		return nil, err
	}
	return conn.(*net.UDPConn), nil
}

// relayDNS sends each query, as it is, to the server that it was meant for. It
// returns when conn is closed.
func relayDNS(conn *net.UDPConn, log *slog.Logger) {
	running := make(chan struct{}, maxQueries)
	buffer, control := make([]byte, maxDatagram), make([]byte, unix.CmsgSpace(unix.SizeofSockaddrInet6))
	for {
		n, controlSize, _, client, err := conn.ReadMsgUDPAddrPort(buffer, control)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		server, from, ok := addressee(control[:controlSize])
		if err != nil || !ok {
			continue
		}
		select {
		case running <- struct{}{}:
		default:
			continue
		}
		query := slices.Clone(buffer[:n])
		go func() {
			defer func() { <-running }()
			answer, err := ask(server, query)
			if err != nil {
				log.Debug("a DNS server did not answer", "server", server, "error", err)
				answer = serverFailure(query)
			}
			_, _, _ = conn.WriteMsgUDPAddrPort(answer, from, client) // like any datagram, it may be lost
		}()
	}
}

// addressee returns where a datagram was sent, and the control message that
// makes an answer come from there.
func addressee(control []byte) (server netip.Addr, from []byte, ok bool) {
	messages, err := unix.ParseSocketControlMessage(control)
	if err != nil || len(messages) == 0 {
		return netip.Addr{}, nil, false
	}
	address, _ := unix.ParseOrigDstAddr(&messages[0])
	switch address := address.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrFrom4(address.Addr), unix.PktInfo4(&unix.Inet4Pktinfo{Spec_dst: address.Addr}), true
	case *unix.SockaddrInet6:
		return netip.AddrFrom16(address.Addr), unix.PktInfo6(&unix.Inet6Pktinfo{Addr: address.Addr}), true
	}
	return netip.Addr{}, nil, false
}

func ask(server netip.Addr, query []byte) ([]byte, error) {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(server, dnsPort)))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(dnsTimeout)); err != nil {
		return nil, err
	}
	if _, err := conn.Write(query); err != nil {
		return nil, err
	}
	answer := make([]byte, maxDatagram)
	n, err := conn.Read(answer)
	return answer[:n], err
}

// serverFailure turns a query into its SERVFAIL answer, on which a resolver
// goes on to its next server without waiting.
func serverFailure(query []byte) []byte {
	const isResponse, servfail = 0x80, 2
	if len(query) >= 4 {
		query[2] |= isResponse
		query[3] = servfail
	}
	return query
}
