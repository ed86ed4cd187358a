package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/semel-proxy/semel/cmd/semel/internal/policyfile"
)

func newControlCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "control",
		Short: "Serve a fleet: the console, the Kubernetes injector and Envoy's xDS",
		Long: `Serve what a fleet of sidecars shares. No agent's call passes through this
process, and running sidecars carry on without it. Like them, it compensates
aborted tasks.

The console and its API need a token. With no --token-file, one is made for this
run, and a link that signs in is printed.`,
		Example: `  semel control
  semel control --policy policy.yaml --token-file token --listen 0.0.0.0:7360
  semel control --policy policy.yaml --xds 127.0.0.1:18000`,
	}
	c := &control{flags: addCommonFlags(command)}
	linger := command.Flags().Duration("linger", 0, "the `DURATION` for which to go on serving after a signal, while a load balancer catches up")
	web, xds, webhook := addConsoleFlags(command), addXDSFlags(command), addWebhookFlags(command)

	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		signalled, stop := untilSignal(command.Context())
		defer stop()
		ctx, cancel := context.WithCancel(command.Context())
		defer cancel()
		context.AfterFunc(signalled, func() { time.AfterFunc(*linger, cancel) })

		c.log = c.flags.logger()
		if c.policy, err = policyfile.Open(c.flags.policyFile); err != nil {
			return err
		}
		if c.sidecar, err = c.openWorker(ctx, webhook.upstreamCA); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, c.closeWorker()) }()
		c.group, ctx = errgroup.WithContext(ctx)
		if err := errors.Join(c.startConsole(ctx, web, command.OutOrStdout()), c.startXDS(ctx, xds), c.startInjector(ctx, webhook)); err != nil {
			cancel()
			return errors.Join(err, c.group.Wait())
		}
		c.log.Info("control is ready", c.addresses...)
		c.policy.Watch(ctx, c.log, c.reloaded)
		return c.group.Wait()
	}
	return command
}

// control is what the parts of `semel control` share. Each part has a start
// method, which opens its address and leaves its work in the group.
type control struct {
	flags  *commonFlags
	log    *slog.Logger
	policy *policyfile.File
	group  *errgroup.Group
	// sidecar captures nothing. It has the store, and works on aborts.
	sidecar *sidecar

	onReload  []func()
	addresses []any // flag names and bound addresses, for the log
}

func (c *control) openWorker(ctx context.Context, upstreamCA string) (*sidecar, error) {
	flags := &sidecarFlags{commonFlags: c.flags}
	if upstreamCA != "" {
		flags.upstreamCA = []string{upstreamCA}
	}
	return openSidecar(ctx, flags, sidecarOptions{policy: c.policy})
}

// closeWorker gives a compensation that is under way a while to be answered.
func (c *control) closeWorker() error {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
	defer cancel()
	return c.sidecar.close(ctx)
}

func (c *control) reloaded(err error) {
	if err != nil {
		return
	}
	for _, update := range c.onReload {
		update()
	}
}

func (c *control) listen(flag, address string) (net.Listener, error) {
	listener, err := listenOn("--"+flag, address)
	if err != nil {
		return nil, err
	}
	c.addresses = append(c.addresses, flag, listener.Addr().String())
	return listener, nil
}

// serve serves HTTP until ctx ends, which also ends the requests that wait.
func (c *control) serve(ctx context.Context, listener net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ErrorLog:          slog.NewLogLogger(c.log.Handler(), slog.LevelWarn),
	}
	c.group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	c.group.Go(func() error {
		<-ctx.Done()
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = server.Shutdown(grace) // Close ends what is left
		return server.Close()
	})
}
