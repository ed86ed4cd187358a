package mcp

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
	"github.com/semel-proxy/semel/adapters/internal/sse"
)

const (
	schemeStdio = "stdio"
	// maxQueued is how many of a client's messages are read ahead.
	maxQueued = 256
)

// Stdio is the two pairs of pipes between which [Adapter.ServeStdio] stands.
type Stdio struct {
	// Server names the server in the URL of its calls, stdio://SERVER/.
	Server string

	FromClient io.Reader
	ToClient   io.Writer // gets protocol messages and nothing else
	FromServer io.Reader
	ToServer   io.WriteCloser
	// Noise gets the server's lines that are not protocol messages.
	Noise io.Writer
}

// ServeStdio passes messages between a client and a server, by way of a pipeline
// that this adapter wraps, until the server's output ends.
//
// Once the client's input or the context has ended, it closes the server's input,
// but only after the guarded calls that are under way. It may leave behind a
// read of FromClient.
func (a *Adapter) ServeStdio(ctx context.Context, pipeline http.Handler, pipes Stdio) error {
	left, leave := context.WithCancel(ctx)
	defer leave()
	client, server := &lineWriter{to: pipes.ToClient}, &lineWriter{to: pipes.ToServer}

	l := a.newLink(left, &url.URL{Scheme: schemeStdio, Host: pipes.Server, Path: "/"}, pipes.Server)
	l.toClient = func(text []byte) {
		if _, err := client.write(text); err != nil {
			leave()
		}
	}
	l.toServer = func(_ context.Context, _ http.Header, text []byte) (*http.Response, error) {
		n, err := server.write(text)
		if err != nil && n == 0 {
			err = fmt.Errorf("%w: %w", adapters.ErrUnsent, err)
		}
		return nil, err
	}
	a.links.add(l, l.url)

	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	clientErr := make(chan error, 1)
	go func() {
		clientErr <- serveLines(l, pipeline, pipes.FromClient)
		l.desert(serving)
		_ = pipes.ToServer.Close()
	}()

	err := eachLine(pipes.FromServer, func(line []byte) {
		message, err := jsonrpc.Parse(line)
		switch {
		case err == nil && !l.receive(message, line):
		case err == nil || isBatch(line):
			l.toClient(line)
		default:
			_, _ = pipes.Noise.Write(append(line, '\n'))
		}
	})
	l.close()
	if err != nil {
		return fmt.Errorf("reading from the server: %w", err)
	}
	select {
	case err = <-clientErr:
	default:
	}
	return err
}

// serveLines serves a client's messages in order, until it leaves. Responses go
// first, because the call at the head of the queue may be waiting for one.
func serveLines(l *link, pipeline http.Handler, from io.Reader) error {
	header := http.Header{"Content-Type": {jsonType}, "Accept": {jsonType + ", " + sse.MediaType}}
	serve := func(line []byte) {
		if failed := l.serve(l.left, pipeline, header, line); failed != nil && failed.id != "" {
			l.toClient(failed.excuse())
		}
	}

	queue := make(chan []byte, maxQueued)
	var err error
	go func() {
		defer close(queue)
		err = eachLine(from, func(line []byte) {
			if message, err := jsonrpc.Parse(line); err == nil && message.IsResponse() {
				serve(line)
				return
			}
			select {
			case queue <- line:
			case <-l.left.Done():
			}
		})
	}()
	for {
		select {
		case <-l.left.Done():
			return nil
		case line, ok := <-queue:
			if !ok && err != nil {
				return fmt.Errorf("reading from the client: %w", err)
			}
			if !ok {
				return nil
			}
			serve(line)
		}
	}
}

// eachLine gives each line that is not blank to a function, which may keep it.
func eachLine(from io.Reader, each func([]byte)) error {
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, maxMessage)
	for lines.Scan() {
		if line := bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")); len(bytes.TrimSpace(line)) > 0 {
			each(bytes.Clone(line))
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errTooLarge
	}
	return lines.Err()
}

func isBatch(line []byte) bool {
	members, _ := jsonrpc.Split(line)
	for _, member := range members {
		if _, err := jsonrpc.Parse(member); err != nil {
			return false
		}
	}
	return len(members) > 0
}

// lineWriter writes whole lines, from any goroutine.
type lineWriter struct {
	mu sync.Mutex
	to io.Writer
}

func (w *lineWriter) write(text []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(append(slices.Clip(text), '\n'))
}

// joinStdio puts a client of Semel's own into the session of the real one. A
// server on stdio has room for only one handshake, so it waits for that.
func (a *Adapter) joinStdio(ctx context.Context, server *client) error {
	l := a.links.at(server.url)
	if l == nil {
		return errors.New("a stdio server can be reached only by the `semel mcp` that runs it")
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	if !l.watched.await(ctx, func(s *linkState) bool { return s.greeted || s.closed }) {
		return errors.New("its client has not connected yet")
	}
	server.url = l.url
	server.join(l.name, l.watched.get().revision)
	return nil
}
