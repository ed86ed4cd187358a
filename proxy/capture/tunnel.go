package capture

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/net/proxy"
)

const dialTimeout = 30 * time.Second

// tunnel joins a connection to its destination, and closes it in the end.
func (s *Server) tunnel(conn net.Conn, to destination, reason Reason) {
	server, err := s.dial(s.closed, to)
	if err != nil {
		s.config.Log.Warn("cannot open a tunnel", "host", to.hostport(), "error", err)
		conn.Close()
		return
	}
	s.report(to, reason)
	s.relay(conn, server)
}

// relay copies both ways until both sides have finished, and closes them. Once
// one has, the other may be silent no longer than an unused connection.
func (s *Server) relay(a, b net.Conn) {
	cut := func() {
		a.Close()
		b.Close()
	}
	defer cut()
	defer context.AfterFunc(s.closed, cut)()
	_ = a.SetDeadline(time.Time{})

	var halfClosed atomic.Bool
	idle := idleFactor * s.config.Stall
	pass := func(to, from net.Conn) {
		_, err := io.Copy(struct{ io.Writer }{to}, readerFunc(func(p []byte) (int, error) {
			if halfClosed.Load() {
				_ = from.SetReadDeadline(time.Now().Add(idle))
			}
			return from.Read(p)
		}))
		if err != nil {
			cut()
			return
		}
		halfClosed.Store(true)
		_ = to.SetReadDeadline(time.Now().Add(idle))
		_ = closeWrite(to)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		pass(a, b)
	}()
	pass(b, a)
	<-done
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// dial connects to a destination as the agent would have without us: through
// the user's own proxy, and with TLS if we took it off.
func (s *Server) dial(ctx context.Context, to destination) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()

	var via *url.URL
	var err error
	if s.config.Proxy != nil && !to.redirected {
		if via, err = s.config.Proxy(&url.URL{Scheme: "https", Host: to.address}); err != nil {
			return nil, err
		}
	}
	conn, err := s.dialVia(ctx, via, to.address)
	if err != nil || to.scheme != "https" {
		return conn, err
	}
	return s.secure(ctx, conn, to.host())
}

func (s *Server) dialVia(ctx context.Context, via *url.URL, address string) (net.Conn, error) {
	if via == nil {
		return s.dialer.DialContext(ctx, "tcp", address)
	}
	if defaultPorts[via.Scheme] == "" {
		socks, err := proxy.FromURL(via, &s.dialer)
		if err != nil {
			return nil, err
		}
		return socks.(proxy.ContextDialer).DialContext(ctx, "tcp", address)
	}
	conn, err := s.dialer.DialContext(ctx, "tcp", net.JoinHostPort(via.Hostname(), portOf(via)))
	if err == nil && via.Scheme == "https" {
		conn, err = s.secure(ctx, conn, via.Hostname())
	}
	if err == nil {
		conn, err = requestTunnel(ctx, conn, via.User, address)
	}
	if err != nil {
		return nil, fmt.Errorf("proxy %s: %w", via.Host, err)
	}
	return conn, nil
}

func (s *Server) secure(ctx context.Context, conn net.Conn, host string) (net.Conn, error) {
	secure := tls.Client(conn, &tls.Config{ServerName: host, RootCAs: s.config.Roots})
	if err := secure.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return secure, nil
}

// requestTunnel sends CONNECT to a proxy, and closes conn if it is refused.
func requestTunnel(ctx context.Context, conn net.Conn, user *url.Userinfo, address string) (net.Conn, error) {
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	reader := bufio.NewReader(io.LimitReader(conn, http.DefaultMaxHeaderBytes))
	writeErr := request.Write(conn)
	response, err := http.ReadResponse(reader, request) //nolint:bodyclose // the body is the tunnel
	if err = cmp.Or(writeErr, err); err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("CONNECT %s was answered with status %d", address, response.StatusCode)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	early, _ := reader.Peek(reader.Buffered())
	return newPeeker(conn, early), nil
}
