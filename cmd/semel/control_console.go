package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/semel-proxy/semel/cmd/semel/internal/state"
	"github.com/semel-proxy/semel/proxy/control/console"
	"github.com/semel-proxy/semel/proxy/telemetry"
)

const maxToken = 4096

type consoleFlags struct{ address, tokenFile string }

func addConsoleFlags(command *cobra.Command) *consoleFlags {
	f := &consoleFlags{}
	command.Flags().StringVar(&f.address, "listen", "127.0.0.1:7360", "the `ADDR` of the console and its API")
	command.Flags().StringVar(&f.tokenFile, "token-file", "", "a `FILE` with the console's token (default: make one, and print a link that signs in)")
	return f
}

func (c *control) startConsole(ctx context.Context, f *consoleFlags, out io.Writer) error {
	made := rand.Text()
	token := func() string { return made }
	if f.tokenFile != "" {
		if _, err := readToken(f.tokenFile); err != nil {
			return fmt.Errorf("--token-file: %w", err)
		}
		// Read for each request, so that a token is withdrawn with no restart.
		token = func() string {
			current, err := readToken(f.tokenFile)
			if err != nil {
				c.log.Error("the console admits nobody until --token-file is mended", "error", err)
			}
			return current
		}
	}
	listener, err := c.listen("listen", f.address)
	if err != nil {
		return err
	}

	s := c.sidecar
	view := s.store.NewView()
	c.group.Go(func() error {
		view.Run(ctx)
		return nil
	})
	mux, admin := http.NewServeMux(), telemetry.Admin(s.metrics, s.store.Ping)
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		mux.Handle(path, admin)
	}
	mux.Handle("/", console.New(console.Config{
		Store: s.store, View: view, Worker: s.worker, Policy: c.policy.Policy, Adapters: s.adapters, Token: token, Log: c.log,
	}))
	c.serve(ctx, listener, mux)
	if f.tokenFile == "" {
		// Not in the log, which may be shipped. A browser sends a fragment nowhere.
		fmt.Fprintf(out, "Open the console: http://%s/#token=%s\n", reachable(listener.Addr()), made)
	}
	return nil
}

// reachable returns an address at which this machine's browser finds a listener.
func reachable(address net.Addr) string {
	if tcp, ok := address.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		return fmt.Sprint("localhost:", tcp.Port)
	}
	return address.String()
}

func readToken(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxToken+1))
	token := strings.TrimSpace(string(state.Line(content)))
	switch {
	case err != nil:
		return "", err
	case token == "":
		return "", errors.New("the file is empty; make a token with: openssl rand -hex 32")
	case len(content) > maxToken || strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }):
		return "", fmt.Errorf("a token is one line of at most %d ASCII characters; is it the right file?", maxToken)
	}
	return token, nil
}
