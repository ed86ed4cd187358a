//go:build netns && linux

package netns

import (
	"net"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// listenIn listens in a named network namespace, from a thread that then ends.
func listenIn(t *testing.T, namespace, address string) net.Listener {
	var listener net.Listener
	failure := make(chan error)
	go func() {
		runtime.LockOSThread()
		file, err := os.Open("/run/netns/" + namespace)
		if err == nil {
			defer file.Close()
			err = unix.Setns(int(file.Fd()), unix.CLONE_NEWNET)
		}
		if err == nil {
			listener, err = net.Listen("tcp", address)
		}
		failure <- err
	}()
	if err := <-failure; err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func TestLoopbackIsOneNamespaces(t *testing.T) {
	site, apis := harness.New(t), map[string]*harness.Upstream{}
	for _, pod := range []string{"left", "right"} {
		if err := shell(`ip netns add "$1"; ip -n "$1" link set lo up`, pod); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = shell(`ip netns delete "$1"`, pod) })
		listener, api := listenIn(t, pod, "127.0.0.1:8080"), site.Upstream(nil)
		apis[pod] = api
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				go harness.Join(conn, &api.Host)
			}
		}()
	}
	for _, want := range []string{executed, replayed} {
		for pod, api := range apis {
			command := site.Command("run", "--capture", "netns", "--", built("plainagent"), "post", "http://127.0.0.1:8080/orders")
			command.Path, command.Args = "/usr/bin/nsenter", append([]string{"nsenter", "--net=/run/netns/" + pod}, command.Args...)
			wantLines(t, site.StartCommand(command).Wait(), want)
			api.WantCount(1)
		}
	}
}
