package capture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"testing"
	"time"
)

const shortStall = 100 * time.Millisecond

func wantClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the connection is still open")
	}
}

func TestStalledClientsAreCutOff(t *testing.T) {
	t.Parallel()
	f := start(t, Config{Stall: shortStall, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/read" {
			_, _ = io.Copy(io.Discard, r.Body)
		}
	})})
	silent := listen(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	var conns []net.Conn
	for _, part := range []string{
		"POST /re",
		"\x16\x03\x01",
		"POST /read HTTP/1.1\r\nHo",
		"POST /read HTTP/1.1\r\nHost: h\r\nContent-Length: 9\r\n\r\nhalf",
		"POST /read HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n",
		"POST /unread HTTP/1.1\r\nHost: h\r\nContent-Length: 9\r\n\r\nhalf",
	} {
		conn := f.connectTo(silent)
		fmt.Fprint(conn, part)
		conns = append(conns, conn)
	}
	for _, conn := range append(conns, f.dialProxy()) {
		wantClosed(t, conn)
	}
}

func TestAClientThatNeverReadsIsCutOff(t *testing.T) {
	t.Parallel()
	failed := make(chan struct{})
	f := start(t, Config{Stall: shortStall, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		defer close(failed)
		for part := make([]byte, 1<<20); ; {
			if _, err := w.Write(part); err != nil {
				return
			}
		}
	})})
	fmt.Fprint(f.dialProxy(), "GET http://api.example/ HTTP/1.1\r\nHost: h\r\n\r\n")
	select {
	case <-failed:
	case <-time.After(deadline):
		t.Error("the handler still writes")
	}
}

func TestSilenceIsNoStall(t *testing.T) {
	t.Parallel()
	const stall = time.Second
	f := start(t, Config{Stall: stall, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		time.Sleep(stall * 3 / 2)
		fmt.Fprintf(w, "%q %v", body, r.Context().Err())
	})})
	tunnel := f.connectTo(listen(t, echo))
	wantEcho(t, tunnel, "\x00")
	want(t, ask(f.secured(f.connectTo("api.example:443"), "api.example", "http/1.1"), "POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 5\r\n\r\nx"), `200 "x\r\n\r\n" <nil>`)
	wantEcho(t, tunnel, "\x01")
}

func TestShutdownWaitsForRequestsAndTunnels(t *testing.T) {
	arrived, release := make(chan struct{}), make(chan struct{})
	f := start(t, Config{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		arrived <- struct{}{}
		<-release
		fmt.Fprint(w, "done")
	})})
	tunnel := f.connectTo(listen(t, echo))
	wantEcho(t, tunnel, "\x00")
	plain, secure := f.dialProxy(), f.secured(f.connectTo("api.example:443"), "api.example", "h2")
	replies := make(chan string)
	go func() { replies <- ask(plain, "GET http://api.example/ HTTP/1.1\r\nHost: h") }()
	go func() { replies <- askHTTP2(secure, "http://api.example/") }()
	<-arrived
	<-arrived

	stopping, stopped := make(chan struct{}), make(chan error)
	f.http.RegisterOnShutdown(func() { close(stopping) })
	go func() { stopped <- f.Shutdown(t.Context()) }()
	<-stopping
	close(release)
	want(t, <-replies, "200 done")
	want(t, <-replies, "200 done")
	wantEcho(t, tunnel, "\x01")
	tunnel.Close()
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}

func TestShutdownCutsWhatIsLeftInTheEnd(t *testing.T) {
	f := start(t, Config{})
	tunnel := f.connectTo(listen(t, echo))
	wantEcho(t, tunnel, "\x00")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := f.Shutdown(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("Shutdown: %v", err)
	}
	wantClosed(t, tunnel)
}
