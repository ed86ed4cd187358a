package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/semel-proxy/semel/proxy/capture"
	"github.com/semel-proxy/semel/proxy/capture/redirect"
	"github.com/semel-proxy/semel/proxy/certs"
	"github.com/semel-proxy/semel/proxy/telemetry"
)

// settleGrace is for calls that had only just ended when the drain's time ran out.
const settleGrace = time.Second

type proxyFlags struct {
	*sidecarFlags
	listen, upstream, admin, transparent string
	drain                                time.Duration

	// prepare, if set, runs before anything is served.
	prepare func(*sidecar, *certs.Authority) error
}

func newProxyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "proxy",
		Short: "Run a sidecar alone, for agents that are started elsewhere",
		Long: `Run a sidecar as a forward proxy. Agents name it in HTTP_PROXY and HTTPS_PROXY,
and trust the CA whose path it logs. With --upstream they can use it as that
service's base URL instead.

On SIGTERM it takes no new calls and finishes those under way.`,
		Example: `  semel proxy --listen 127.0.0.1:8080 --admin 127.0.0.1:9090
  semel proxy --listen 127.0.0.1:8080 --upstream https://api.example.com`,
	}
	f := addProxyFlags(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx, stop := untilSignal(command.Context())
		defer stop()
		return f.serve(ctx)
	}
	return command
}

func addProxyFlags(command *cobra.Command) *proxyFlags {
	f := &proxyFlags{sidecarFlags: addSidecarFlags(command)}
	flags := command.Flags()
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8080", "the `ADDR` for agents")
	flags.StringVar(&f.upstream, "upstream", "", "the base `URL` for requests that name no host")
	flags.StringVar(&f.admin, "admin", "", "an `ADDR` for /healthz, /readyz and /metrics")
	flags.DurationVar(&f.drain, "drain-timeout", 25*time.Second, "the `DURATION` for which SIGTERM waits for calls under way")
	flags.StringVar(&f.transparent, "transparent", "", "an `ADDR` for connections that 'semel redirect' diverts")
	return f
}

func (f *proxyFlags) serve(ctx context.Context) error {
	front, err := parseUpstream(f.upstream)
	if err != nil {
		return err
	}
	// Listening comes first: an agent that is early then waits instead of being refused.
	listener, err := listenOn("--listen", f.listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	if front != nil && capture.Reaches(ctx, front, listener.Addr()) {
		return usagef("--upstream %s is this proxy's own address", front.Host)
	}
	var admin net.Listener
	if f.admin != "" {
		if admin, err = listenOn("--admin", f.admin); err != nil {
			return err
		}
		defer admin.Close()
	}
	transparent, err := listenTransparent(f.transparent)
	if err != nil {
		return err
	}
	defer closeAll(transparent)

	s, err := openSidecar(ctx, f.sidecarFlags, sidecarOptions{listeners: []net.Addr{listener.Addr()}})
	if err != nil {
		return err
	}
	server, authority, err := s.capture(front)
	if err == nil && f.prepare != nil {
		err = f.prepare(s, authority)
	}
	if err != nil {
		return errors.Join(err, s.close(ctx))
	}
	failed := make(chan error, 2)
	go func() { failed <- server.Serve(listener) }()
	facts := []any{"listen", listener.Addr().String(), "ca", authority.File(), "agent", f.agentName()}
	if front != nil {
		facts = append(facts, "upstream", front.String())
	}
	for _, each := range transparent {
		go server.ServeRedirected(each, redirect.Diverted)
	}
	if transparent != nil {
		facts = append(facts, "transparent", transparent[0].Addr().String())
	}
	if admin != nil {
		go func() { failed <- s.adminServer(ctx).Serve(admin) }()
		facts = append(facts, "admin", admin.Addr().String())
	}
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		s.log.Warn("anyone who can reach this address can send calls through this machine", "listen", listener.Addr().String())
	}
	s.log.Info("sidecar is ready", facts...)

	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	closeAll(transparent)
	return errors.Join(err, s.drain(server, f.drain))
}

// adminServer reports the sidecar as ready until serving ends.
func (s *sidecar) adminServer(serving context.Context) *http.Server {
	ready := func(ctx context.Context) error {
		if serving.Err() != nil {
			return errors.New("draining")
		}
		return s.store.Ping(ctx)
	}
	return &http.Server{Handler: telemetry.Admin(s.metrics, ready), ReadTimeout: time.Minute, WriteTimeout: time.Minute}
}

// drain finishes the calls under way and closes the sidecar.
func (s *sidecar) drain(server *capture.Server, limit time.Duration) error {
	s.log.Info("draining", "for_at_most", limit.String())
	replies, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	settles, cancel := context.WithTimeout(context.Background(), limit+settleGrace)
	defer cancel()
	if err := server.Shutdown(replies); err != nil {
		s.log.Warn("cut the connections that were still open")
	}
	return s.close(settles)
}

// listenOn binds an address. With a port alone it binds loopback.
func listenOn(flag, address string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, usagef("%s %q is not HOST:PORT, such as 127.0.0.1:8080", flag, address)
	}
	if host == "" {
		host = "127.0.0.1"
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return listener, nil
}

func parseUpstream(text string) (*url.URL, error) {
	if text == "" {
		return nil, nil
	}
	// The text is not quoted back, as it may hold a password.
	base, err := url.Parse(text)
	switch {
	case err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Hostname() == "":
		return nil, usagef("--upstream must be an http:// or https:// URL, such as https://api.example.com")
	case base.User != nil || strings.ContainsAny(text, "?#"):
		return nil, usagef("--upstream takes a host and a path, with no login, query or fragment")
	}
	return base, nil
}
