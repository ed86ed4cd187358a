//go:build netns && linux

// Package netns tests capture by redirect. It needs root. The tests run in a
// network and a mount namespace of their own, which play the machine, so the
// real one's rules, routes and files are never touched.
package netns

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
	"github.com/semel-proxy/semel/e2e/internal/nameserver"
)

// The addresses of the tests' own machine.
const (
	shop4, shop6   = "198.51.100.10", "2001:db8::10"
	other4, other6 = "198.51.100.11", "2001:db8::11"
)

// builtVariable names the folder of programs, once inside. Every user can read it.
const builtVariable = "SEMEL_E2E_BUILT"

func built(file string) string { return filepath.Join(os.Getenv(builtVariable), file) }

func TestMain(m *testing.M) {
	prepare, inside := buildAndIsolate, os.Getenv(builtVariable) != "" && os.Getppid() == 1
	if inside {
		prepare = makeMachine
	}
	if err := prepare(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	if inside {
		harness.Main(m)
	}
}

func shell(script string, args ...string) error {
	command := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command.Run()
}

func buildAndIsolate() error {
	if os.Geteuid() != 0 {
		return errors.New("the netns suite needs root, which it drops for some tests")
	}
	dir, err := os.MkdirTemp("", "semel-netns-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	runtime.LockOSThread() // a child's death signal comes when this thread ends
	return shell(`
		dir=$1; shift
		go build -ldflags=-w -o "$dir" ../../cmd/semel ../internal/plainagent
		mkdir "$dir/node_modules"
		cp -R clients "$dir"
		cp -R node_modules/stripe "$dir/node_modules"
		cp "$(command -v node)" "$dir"
		chmod -R a+rX "$dir"
		export `+builtVariable+`="$dir" SEMEL_E2E_BINARY="$dir/semel"
		exec unshare --net --mount --pid --mount-proc --kill-child sh -c '"$@"; exit' sh "$@"`, append([]string{dir}, os.Args...)...)
}

// makeMachine gives the namespace two hosts, a resolver, and a "localhost" that
// is ::1 before it is 127.0.0.1.
func makeMachine() error {
	err := shell(`
		mount -t tmpfs tmpfs /run
		ip link set lo up
		for address; do ip address add "$address" dev lo; done
		printf '::1 localhost\n127.0.0.1 localhost\n' >/run/hosts
		printf 'nameserver 127.0.0.53\n' >/run/resolv.conf
		mount --bind /run/hosts /etc/hosts
		# It may be a link into the old /run.
		target=$(readlink -m /etc/resolv.conf)
		[ -e "$target" ] || { mkdir -p "${target%/*}"; touch "$target"; }
		mount --bind /run/resolv.conf "$target"`, shop4, shop6, other4, other6)
	if err != nil {
		return err
	}
	for server, answer := range map[string]string{"127.0.0.53": shop4, other4: other4, other6: other4} {
		conn, err := net.ListenPacket("udp", net.JoinHostPort(server, "53"))
		if err != nil {
			return err
		}
		go nameserver.Serve(conn, func(name string) []netip.Addr {
			if !strings.HasSuffix(name, ".example") {
				return nil
			}
			return []netip.Addr{netip.MustParseAddr(answer)}
		})
	}
	return nil
}

func listen(t *testing.T, host, port string) (net.Listener, string) {
	t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	_, port, _ = net.SplitHostPort(listener.Addr().String())
	return listener, port
}

// expose makes an upstream reachable at another address, and returns the port.
func expose(t *testing.T, upstream *harness.Upstream, host, port string) string {
	listener, port := listen(t, host, port)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go harness.Join(conn, &upstream.Host)
		}
	}()
	return port
}

// greeter starts a server that speaks first, and returns its address.
func greeter(t *testing.T, host string) string {
	listener, _ := listen(t, host, "0")
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			fmt.Fprintf(conn, "220 %s\r\n", host)
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

func wantLines(t *testing.T, output harness.Output, want ...string) {
	t.Helper()
	if output.Code != 0 || output.Stdout != strings.Join(want, "\n")+"\n" {
		t.Fatalf("want %q, got exit code %d and:\n%s%s", want, output.Code, output.Stdout, output.Stderr)
	}
}

const executed, replayed = `201 executed {"id":1}`, `201 replayed {"id":1}`
