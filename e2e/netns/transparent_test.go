//go:build netns && linux

package netns

import (
	"net"
	"strings"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// TestTransparentProxyInAPod lays out what injection does: a namespace behind a
// veth, a sidecar that runs as one user (here root) and an agent as another.
func TestTransparentProxyInAPod(t *testing.T) {
	err := shell(`
		ip netns add pod
		ip link add node type veth peer eth0 netns pod
		ip address add 192.0.2.1/24 dev node
		ip address add 2001:db8:2::1/64 dev node nodad
		ip link set node up
		ip -n pod -batch - <<-END
			link set lo up
			address add 192.0.2.2/24 dev eth0
			address add 2001:db8:2::2/64 dev eth0 nodad
			link set eth0 up
			route add default via 192.0.2.1
			route add ::/0 via 2001:db8:2::1
		END`)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = shell("ip link delete node; ip netns delete pod") })
	site := harness.New(t)
	inPod := func(args ...string) *harness.Process {
		command := site.Command()
		command.Path, command.Args = "/usr/bin/nsenter", append([]string{"nsenter", "--net=/run/netns/pod"}, args...)
		return site.StartCommand(command)
	}
	semel := func(args ...string) {
		t.Helper()
		if output := inPod(append([]string{harness.Binary(t)}, args...)...).Wait(); output.Code != 0 {
			t.Fatalf("%+v", output)
		}
	}

	sidecar := inPod(harness.Binary(t), "proxy", "--listen", "127.0.0.1:0", "--transparent", "127.0.0.1:0", "--log-format", "json")
	var ready struct{ Transparent, CA string }
	sidecar.Logged("sidecar is ready", &ready)
	_, port, _ := net.SplitHostPort(ready.Transparent)
	if err := shell(`install -m 644 "$1" /run/pod-ca.pem`, ready.CA); err != nil {
		t.Fatal(err)
	}
	agent := func(steps ...string) harness.Output {
		return inPod(append([]string{"--setuid=65534", "--setgid=65534", "env", "SSL_CERT_FILE=/run/pod-ca.pem", built("plainagent")}, steps...)...).Wait()
	}

	byPort, byNetwork := site.Upstream(nil), site.Upstream(nil)
	excludedPort := expose(t, byPort, shop4, "0")
	for range 2 { // an init container may run again
		semel("redirect", "--to", port, "--except-user", "0", "--except-port", excludedPort, "--except-network", other4+",2001:db8::11/128")
	}

	for _, host := range []string{shop4, shop6} {
		secure, plain := site.TLSUpstream(nil), site.Upstream(nil)
		at := net.JoinHostPort(host, expose(t, secure, host, "0"))
		byName := "https://shop.example" + at[strings.LastIndex(at, ":"):] + "/" + host + "@" + at
		byAddress := "http://" + net.JoinHostPort(host, expose(t, plain, host, "0"))
		wantLines(t, agent("post", byName, "post", byName, "post", byAddress, "post", byAddress, "greet", greeter(t, host)),
			executed, replayed, executed, replayed, "220 "+host)
		secure.WantCount(1)
		plain.WantCount(1)
	}

	wantLines(t, agent(
		"post", "http://"+shop4+":"+excludedPort,
		"post", "http://"+other4+":"+expose(t, byNetwork, other4, "0"),
		"post", "http://["+other6+"]:"+expose(t, byNetwork, other6, "0"),
		"serve", ":8080", "post", "http://127.0.0.1:8080", "post", "http://192.0.2.2:8080",
	), `201 {"id":1}`, `201 {"id":1}`, `201 {"id":2}`, "serving", "200 own", "200 own")

	if output := agent("post", "http://"+ready.Transparent); output.Code == 0 {
		t.Errorf("a call to the transparent port itself: %+v", output)
	}
	sidecar.WaitLog("was not redirected")

	semel("redirect", "--remove")
	wantLines(t, agent("post", "http://"+shop4+":"+expose(t, site.Upstream(nil), shop4, "0")), `201 {"id":1}`)
}
