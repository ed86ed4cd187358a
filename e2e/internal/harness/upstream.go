package harness

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// maxRecorded is the largest body that an upstream keeps.
const maxRecorded = 16 << 20

// Upstream is a server that records what reaches it. It speaks HTTP/1.1 and
// HTTP/2.
type Upstream struct {
	// URL is like "http://127.0.0.1:4000", and Host like "127.0.0.1:4000".
	URL, Host string

	t        testing.TB
	mu       sync.Mutex
	requests []Request
}

// Request is what reached an upstream.
type Request struct {
	Method, Host, Proto string
	Target              string // the path and query, as they were sent
	Header              http.Header
	Body                string // empty if it is very large or of unknown length
}

type numberKey struct{}

// Created is the default handler. It answers 201 with {"id":N}, where N counts
// the upstream's requests from 1.
func Created(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	fmt.Fprintf(w, `{"id":%d}`, Number(r))
}

// Number tells a handler which of its upstream's requests this is, from 1.
func Number(r *http.Request) int { return r.Context().Value(numberKey{}).(int) }

// Upstream starts a plain server. A nil handler means [Created].
func (s *Site) Upstream(handler http.HandlerFunc) *Upstream { return s.upstream(handler, false) }

// TLSUpstream starts a server that the site's sidecars trust, as 127.0.0.1 and
// under any name.
func (s *Site) TLSUpstream(handler http.HandlerFunc) *Upstream { return s.upstream(handler, true) }

// StandIn starts a server that answers for every HTTPS host. The processes that
// are started from now on reach it as their proxy, and so dial nothing else.
func (s *Site) StandIn(handler http.HandlerFunc) *Upstream {
	server := s.TLSUpstream(handler)
	proxy := s.Upstream(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			http.Error(w, "the stand-in speaks only HTTPS", http.StatusBadGateway)
		} else if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
			Join(conn, &server.Host)
		}
	})
	s.Setenv("HTTPS_PROXY", proxy.URL)
	s.Setenv("HTTP_PROXY", proxy.URL)
	return server
}

func (s *Site) upstream(handler http.HandlerFunc, secure bool) *Upstream {
	if handler == nil {
		handler = Created
	}
	u := &Upstream{t: s.t}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r, whole := u.record(r); whole {
			handler(w, r)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetHTTP2(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	if secure {
		leaf, err := s.authority.Leaf("127.0.0.1")
		check(s.t, err)
		server.TLS = &tls.Config{
			Certificates:   []tls.Certificate{*leaf},
			GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return s.authority.Leaf(hello.ServerName) },
			NextProtos:     []string{"h2", "http/1.1"},
		}
		server.StartTLS()
	} else {
		server.Start()
	}
	s.t.Cleanup(func() { server.Config.Close() }) // waits for no handler
	u.URL, u.Host = server.URL, server.Listener.Addr().String()
	return u
}

// record counts a request once it has all arrived, or a stream once it begins.
func (u *Upstream) record(r *http.Request) (_ *http.Request, whole bool) {
	request := Request{Method: r.Method, Host: r.Host, Proto: r.Proto, Target: r.RequestURI, Header: r.Header.Clone()}
	content := r.Body
	if r.ContentLength > 0 && r.ContentLength <= maxRecorded {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return nil, false
		}
		request.Body, content = string(body), io.NopCloser(bytes.NewReader(body))
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.requests = append(u.requests, request)
	r = r.WithContext(context.WithValue(r.Context(), numberKey{}, len(u.requests)))
	r.Body = content
	return r, true
}

// Requests returns what has arrived so far, in order.
func (u *Upstream) Requests() []Request {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clone(u.requests)
}

// Count returns how many requests have arrived.
func (u *Upstream) Count() int { return len(u.Requests()) }

// WaitFor waits until at least n requests have arrived.
func (u *Upstream) WaitFor(n int) {
	u.t.Helper()
	Eventually(u.t, fmt.Sprintf("request %d to reach the upstream", n), func() bool { return u.Count() >= n })
}

// WantCount fails the test unless exactly n requests have arrived.
func (u *Upstream) WantCount(n int) {
	u.t.Helper()
	if got := u.Count(); got != n {
		u.t.Errorf("the upstream got %d requests, want %d", got, n)
	}
}

// Gate holds handlers until it is opened or the test ends.
type Gate struct {
	ctx  context.Context
	open context.CancelFunc
}

// NewGate returns a closed gate.
func NewGate(t testing.TB) *Gate {
	ctx, open := context.WithCancel(t.Context())
	return &Gate{ctx: ctx, open: open}
}

// Wait returns once the gate is open.
func (g *Gate) Wait() { <-g.ctx.Done() }

// Open lets all through, now and later.
func (g *Gate) Open() { g.open() }

// Created is the default handler, behind the gate.
func (g *Gate) Created(w http.ResponseWriter, r *http.Request) {
	g.Wait()
	Created(w, r)
}
