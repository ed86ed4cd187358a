package capture

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"time"
)

// acceptPause lets a shortage of file descriptors pass.
const acceptPause = 50 * time.Millisecond

// ServeRedirected takes connections that the kernel has diverted, until the
// caller closes the listener. Destination says where each was going.
func (s *Server) ServeRedirected(listener net.Listener, destination func(net.Conn) (netip.AddrPort, error)) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.config.Log.Warn("cannot accept a redirected connection", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		address, err := destination(conn)
		if err != nil {
			s.config.Log.Warn("closed a connection that has nowhere to go", "from", conn.RemoteAddr(), "error", err)
			conn.Close()
			continue
		}
		if s.isSelf(s.closed, &url.URL{Host: address.String()}) {
			go s.joinSelf(conn, address.String())
		} else {
			s.ServeConn(conn, address.String())
		}
	}
}

// joinSelf lets a connection reach the forward proxy that it was meant for,
// where its calls are guarded, once.
func (s *Server) joinSelf(conn net.Conn, address string) {
	own, err := s.dialVia(s.closed, nil, address)
	if err != nil {
		conn.Close()
		return
	}
	s.relay(conn, own)
}
