//go:build netns && linux

package netns

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

const nobody = 65534

// user runs agents under "semel run --capture netns".
type user struct {
	*harness.Site
	id uint32
}

func forEachUser(t *testing.T, test func(*testing.T, user)) {
	for name, id := range map[string]uint32{"root": 0, "nobody": nobody} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := harness.New(t)
			if out, err := exec.Command("chown", "-R", name, site.Dir).CombinedOutput(); err != nil {
				t.Fatal(err, string(out))
			}
			test(t, user{site, id})
		})
	}
}

func (u user) start(agent ...string) *harness.Process {
	command := u.Command(append([]string{"run", "--capture", "netns", "--"}, agent...)...)
	command.Dir = u.Dir
	command.SysProcAttr.Credential = &syscall.Credential{Uid: u.id, Gid: u.id}
	return u.StartCommand(command)
}

func (u user) run(agent ...string) harness.Output { return u.start(agent...).Wait() }

func (u user) agent(steps ...string) harness.Output {
	return u.run(append([]string{built("plainagent")}, steps...)...)
}

// None of these clients would use a proxy variable.
func TestUnchangedClientsAreDeduplicated(t *testing.T) {
	for name, client := range map[string][]string{
		"Node fetch":  {built("node"), built("clients/fetch.mjs")},
		"stripe-node": {built("node"), built("clients/stripe.mjs")},
		"aiohttp":     {"/usr/bin/python3", built("clients/aiohttp_post.py")},
	} {
		t.Run(name, func(t *testing.T) {
			forEachUser(t, func(t *testing.T, u user) {
				shop := u.TLSUpstream(nil)
				host := "shop.example:" + expose(t, shop, shop4, "0")
				agent := append(client[:2:2], "https://"+host+"/orders")
				wantLines(t, u.run(agent...), executed)
				wantLines(t, u.run(agent...), replayed)
				shop.WantCount(1)
				if got := shop.Requests()[0].Host; got != host {
					t.Errorf("the upstream saw the host %q", got)
				}
			})
		})
	}
}

func TestLoopbackMeansWhatItDoesOutside(t *testing.T) {
	forEachUser(t, func(t *testing.T, u user) {
		// Each listens on one family only, while "localhost" has both.
		for _, host := range []string{"127.0.0.1", "::1"} {
			service := u.Upstream(nil)
			url := "http://localhost:" + expose(t, service, host, "0") + "/" + host
			wantLines(t, u.agent("post", url, "post", url), executed, replayed)
			service.WantCount(1)
		}

		if got := u.agent("greet", "127.0.0.1:9").Stdout; !strings.Contains(got, "connection refused") {
			t.Errorf("at a closed port: %s", got)
		}

		// The agent's own server comes before the host's.
		hosts := u.Upstream(nil)
		wantLines(t, u.agent("serve", hosts.Host, "post", hosts.URL), "serving", "200 own")
		hosts.WantCount(0)
	})
}

func TestCallsGoWhereTheAgentSentThem(t *testing.T) {
	forEachUser(t, func(t *testing.T, u user) {
		u.Policy("routes: [{name: all, match: {host: shop.example}, effect: none}]")
		if err := os.Chmod(u.Dir+"/policy.yaml", 0o644); err != nil {
			t.Fatal(err)
		}
		for scheme, start := range map[string]func() *harness.Upstream{
			"http":  func() *harness.Upstream { return u.Upstream(nil) },
			"https": func() *harness.Upstream { return u.TLSUpstream(nil) },
		} {
			// One name and one port at three addresses, of which DNS knows the first.
			named, second, third := start(), start(), start()
			port := expose(t, named, shop4, "0")
			expose(t, second, other4, port)
			expose(t, third, other6, port)
			url := scheme + "://shop.example:" + port + "/orders"
			wantLines(t, u.agent("post", url, "post", url+"@"+other4+":"+port, "post", url+"@["+other6+"]:"+port, "post", url),
				`201 {"id":1}`, `201 {"id":1}`, `201 {"id":1}`, `201 {"id":2}`)
		}
	})
}

func TestOtherProtocolsAndDNSWork(t *testing.T) {
	forEachUser(t, func(t *testing.T, u user) {
		wantLines(t, u.agent("greet", greeter(t, shop4), "greet", greeter(t, shop6), "greet", greeter(t, "127.0.0.1")),
			"220 "+shop4, "220 "+shop6, "220 127.0.0.1")
		wantLines(t, u.agent("ask", "a.example@127.0.0.53:53", "ask", "a.example@"+other4+":53", "ask", "a.example@["+other6+"]:53"),
			"["+shop4+"]", "["+other4+"]", "["+other4+"]")
		if got := u.agent("greet", "[2001:db8:1::1]:25").Stdout; !strings.Contains(got, "network is unreachable") {
			t.Errorf("at an IPv6 address that the machine has no route to: %s", got)
		}
	})
}

func TestAgentIsAnOrdinaryProcessAndTheMachineIsUntouched(t *testing.T) {
	network := func() string {
		out, err := exec.Command("sh", "-ec", "nft list ruleset; ip address; ip route show table all").CombinedOutput()
		if err != nil {
			t.Fatal(err, string(out))
		}
		return string(out)
	}
	before := network()
	forEachUser(t, func(t *testing.T, u user) {
		agent := u.start("sh", "-c", `trap 'exit 7' TERM; id -u; grep CapEff /proc/self/status; echo ready >&2; while :; do sleep 0.1; done`)
		agent.WaitLog("ready")
		if during := network(); during != before {
			t.Errorf("the machine's network was\n%s\nand is\n%s", before, during)
		}
		output := agent.Stop()
		if output.Code != 7 || u.id == nobody && output.Stdout != "65534\nCapEff:\t0000000000000000\n" {
			t.Errorf("got %+v", output)
		}
		if output := u.run("no-such-agent"); output.Code != 127 {
			t.Errorf("a missing command: %+v", output)
		}
	})
}

func TestUsersOwnProxyIsStillUsed(t *testing.T) {
	site := harness.New(t)
	corporate := site.Upstream(nil)
	site.Setenv("HTTP_PROXY", corporate.URL)
	const url = "http://intranet.example/orders"
	wantLines(t, user{Site: site}.agent("post", url, "post", url), executed, replayed)
	if got := corporate.Requests(); len(got) != 1 || got[0].Target != url {
		t.Errorf("the proxy got %+v", got)
	}
}

func TestSidecarsDoNotNest(t *testing.T) {
	u := user{Site: harness.New(t)}
	output := u.run(harness.Binary(t), "run", "--", "echo", "ran")
	if output.Code == 0 || output.Stdout != "" || !strings.Contains(output.Stderr, "already runs under") {
		t.Errorf("got %+v", output)
	}

	// A stdio server's own calls are left to the outer sidecar.
	shop := u.Upstream(nil)
	url := "http://shop.example:" + expose(t, shop, shop4, "0")
	output = u.run(harness.Binary(t), "mcp", "--", "sh", "-c", `"$0" post "$1" >&2`, built("plainagent"), url)
	if calls := u.Calls(); !strings.Contains(output.Stderr, executed) || len(calls) != 1 {
		t.Errorf("got %+v, and the ledger has %+v", output, calls)
	}
}

func TestAgentEndsWithItsSidecar(t *testing.T) {
	forEachUser(t, func(t *testing.T, u user) {
		sidecar := u.start("sh", "-c", "echo pid $$ >&2; exec sleep 1000")
		stat := "/proc/" + strings.Fields(sidecar.WaitLog("pid "))[1] + "/stat"
		sidecar.Signal(syscall.SIGKILL)
		harness.Eventually(t, "the agent to end", func() bool {
			state, err := os.ReadFile(stat)
			return err != nil || strings.Contains(string(state), ") Z ")
		})
	})
}

func TestRefusedNamespacesAreExplained(t *testing.T) {
	site := harness.New(t)
	command := site.Command()
	// This limit belongs to the new user namespace, and not to the machine.
	command.Path, command.Args = "/usr/bin/unshare", []string{"unshare", "--map-root-user", "sh", "-ec",
		`echo 0 >/proc/sys/user/max_net_namespaces; exec "$0" run --capture netns -- echo ran`, harness.Binary(t)}
	output := site.StartCommand(command).Wait()
	if output.Code == 0 || output.Stdout != "" || !strings.Contains(output.Stderr, "max_net_namespaces") || !strings.Contains(output.Stderr, "--capture env") {
		t.Errorf("got %+v", output)
	}
}
