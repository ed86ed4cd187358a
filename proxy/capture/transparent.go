package capture

import (
	"errors"
	"net"
	"net/netip"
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
		s.ServeConn(conn, address.String())
	}
}
