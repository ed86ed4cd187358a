// Package stdioserver runs a server that speaks on its stdin and stdout, while
// this process stands in for it, and finds a name for it. It knows no protocol.
package stdioserver

import (
	"context"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/semel-proxy/semel/cmd/semel/internal/child"
)

const (
	// signalDelay is the longest that a signal to stop waits for calls under way.
	signalDelay = 10 * time.Second
	// lingering is how long the server's own children may keep its stdout open.
	lingering = time.Second
)

// Relay talks to a server until its output ends. When the context ends, it
// closes the server's input as soon as the server is no longer needed.
type Relay func(ctx context.Context, from io.Reader, to io.WriteCloser) error

// Run runs a server to its end, and returns the exit code that a shell would give.
func Run(ctx context.Context, server *exec.Cmd, relay Relay) (int, error) {
	stdin, to, err := os.Pipe()
	if err != nil {
		return 1, err
	}
	from, stdout, err := os.Pipe()
	if err != nil {
		return 1, err
	}
	server.Stdin, server.Stdout = stdin, stdout

	// A client that has gone must not take a call's outcome with it. Ignoring the
	// signal would do too, but the server would inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	unneeded, release := context.WithCancel(context.Background())
	input := closeNotifier{to, release}
	relayed := make(chan error, 1)
	go func() {
		err := relay(ctx, lingerer{from}, input)
		_, _ = input.Close(), from.Close()
		relayed <- err
	}()

	code, err := child.RunWithNotice(server, func(received os.Signal) {
		if received == syscall.SIGTERM || received == syscall.SIGINT || received == syscall.SIGHUP {
			stop()
			select {
			case <-unneeded.Done():
			case <-time.After(signalDelay):
			}
		}
	})
	_, _ = stdin.Close(), stdout.Close()
	_ = from.SetReadDeadline(time.Now().Add(lingering))
	if relayErr := <-relayed; err == nil && relayErr != nil {
		return max(code, 1), relayErr
	}
	return code, err
}

type closeNotifier struct {
	io.WriteCloser
	closed func()
}

func (c closeNotifier) Close() error {
	c.closed()
	return c.WriteCloser.Close()
}

// lingerer ends at its deadline, but only once what is in the pipe has been read.
type lingerer struct{ pipe *os.File }

func (l lingerer) Read(into []byte) (int, error) {
	n, err := l.pipe.Read(into)
	if !os.IsTimeout(err) {
		return n, err
	}
	_ = l.pipe.SetReadDeadline(time.Now().Add(lingering / 10))
	if n, err = l.pipe.Read(into); os.IsTimeout(err) {
		err = io.EOF
	}
	return n, err
}
