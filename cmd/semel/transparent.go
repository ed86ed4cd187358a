package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/semel-proxy/semel/cmd/semel/internal/child"
	"github.com/semel-proxy/semel/proxy/capture"
	"github.com/semel-proxy/semel/proxy/capture/netns"
	"github.com/semel-proxy/semel/proxy/capture/redirect"
)

const (
	captureEnv   = "env"
	captureNetns = "netns"

	// capturedVariable is set for an agent whose every connection is captured.
	capturedVariable = "SEMEL_RUN_NETNS"
)

// listenTransparent binds --transparent, if it is given. With a port alone it binds loopback.
func listenTransparent(address string) ([]net.Listener, error) {
	if address == "" {
		return nil, nil
	}
	if runtime.GOOS != "linux" {
		return nil, usagef("--transparent needs Linux")
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, usagef("--transparent %q is not HOST:PORT, such as 127.0.0.1:15364", address)
	}
	if host == "" {
		host = "127.0.0.1"
	}
	listeners, err := redirect.Listen(net.JoinHostPort(host, port))
	if err != nil {
		return nil, fmt.Errorf("--transparent: %w", err)
	}
	return listeners, nil
}

func closeAll(listeners []net.Listener) {
	for _, listener := range listeners {
		listener.Close()
	}
}

// checkNotCaptured refuses a sidecar that cannot get around an outer one. Each
// of its calls would be claimed twice, and could wait for itself.
func checkNotCaptured() error {
	if os.Getenv(capturedVariable) != "" {
		return errors.New("this already runs under 'semel run --capture netns', which captures all its calls; start the command directly")
	}
	return nil
}

// runAgent runs an agent to its end, in a namespace if that is the way to
// capture. The caller releases that once the server has shut down.
func (s *sidecar) runAgent(agent *exec.Cmd, server *capture.Server, way string) (code int, release func(), err error) {
	release = func() {}
	if way != captureNetns {
		code, err = child.Run(agent)
		return code, release, err
	}
	agent.Env = append(agent.Env, capturedVariable+"=1")
	code, err = child.RunWith(agent, func() error {
		namespace, err := netns.Start(agent, s.log)
		if err != nil {
			return err
		}
		for _, listener := range namespace.Listeners {
			go server.ServeRedirected(listener, redirect.Destination)
		}
		release = namespace.Close
		return nil
	})
	if errors.Is(err, netns.ErrUnavailable) {
		err = fmt.Errorf("%w\nUse --capture env, which reaches the clients that read proxy variables", err)
	}
	return code, release, err
}

// newEnterNetnsCommand is how this binary is run inside an agent's new
// namespace. Nobody types it.
func newEnterNetnsCommand() *cobra.Command {
	return &cobra.Command{
		Use:                netns.HelperCommand,
		Hidden:             true,
		DisableFlagParsing: true,
		Args:               cobra.ArbitraryArgs,
		RunE:               func(_ *cobra.Command, args []string) error { return netns.Enter(args) },
	}
}
