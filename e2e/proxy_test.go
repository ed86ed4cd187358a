package e2e

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestReverseAndForwardCallsAreTheSameCall(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Policy("routes: [{name: pay, match: {path: /v1/payments}}]")
	api := site.TLSUpstream(nil)
	sidecar := site.Sidecar("--upstream", api.URL+"/v1")
	sidecar.Post(sidecar.URL+"/payments", aPayment).Want(t, 201, "executed")
	sidecar.Post(api.URL+"/v1/payments", aPayment).Want(t, 201, "replayed")
	sidecar.Post(sidecar.URL+"/refunds", aPayment, "Host: page.example").Want(t, 403, "")
	api.WantCount(1)
	if got := api.Requests()[0]; got.Host != api.Host || got.Target != "/v1/payments" {
		t.Errorf("it arrived as %+v", got)
	}
	harness.Eventually(t, "both calls to be counted", func() bool {
		return sidecar.Metric("semel_calls_total", "route=pay", "protocol=rest", "outcome=executed") == 1 &&
			sidecar.Metric("semel_calls_total", "route=pay", "protocol=rest", "outcome=replayed") == 1
	})
}

func TestUpstreamCertificatesAreVerified(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Setenv("SEMEL_UPSTREAM_CA", "")
	api := site.TLSUpstream(nil)
	doubter := site.Sidecar("--upstream", api.URL)
	doubter.Post(api.URL+"/payments", aPayment).Want(t, 502, "upstream_unreachable")
	for range 5 { // a body that is left unread must not spoil its connection
		doubter.Do(http.MethodPut, doubter.URL+"/profile", aPayment).Want(t, 502, "upstream_unreachable")
	}
	api.WantCount(0)
	site.Sidecar("--upstream-ca", site.UpstreamCA()).Post(api.URL+"/payments", aPayment).Want(t, 201, "executed")
	site.Setenv("SSL_CERT_FILE", site.UpstreamCA())
	site.Sidecar().Get(api.URL+"/balance").Want(t, 201, "")
}

// usersProxy stands in for a company's proxy, and counts its connections.
func usersProxy(t *testing.T, plain, secure *harness.Upstream) (url string, connections *atomic.Int32) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	connections = new(atomic.Int32)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			request, err := http.ReadRequest(bufio.NewReader(conn))
			if err != nil || request.Header.Get("Proxy-Authorization") != "Basic a2ltOnNlc2FtZQ==" {
				conn.Close()
				continue
			}
			connections.Add(1)
			if request.Method == http.MethodConnect {
				fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
				go harness.Join(conn, &secure.Host)
				continue
			}
			request.URL.Host, request.RequestURI = plain.Host, ""
			if response, err := new(http.Transport).RoundTrip(request); err == nil {
				response.Close = true
				_ = response.Write(conn)
			}
			conn.Close()
		}
	}()
	return "http://kim:sesame@" + listener.Addr().String(), connections
}

// paymentsByName is a URL that, unlike a loopback address, goes through the user's proxy.
func paymentsByName(api *harness.Upstream) string {
	return strings.Replace(api.URL, "127.0.0.1", "api.localhost", 1) + "/payments"
}

func TestTheUsersOwnProxyIsChainedTo(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	plain, secure := site.Upstream(nil), site.TLSUpstream(nil)
	url, connections := usersProxy(t, plain, secure)
	site.Setenv("HTTP_PROXY", url)
	site.Setenv("https_proxy", url)
	sidecar := site.Sidecar()
	for _, target := range []string{paymentsByName(plain), paymentsByName(secure)} {
		sidecar.Post(target, aPayment).Want(t, 201, "executed")
		sidecar.Post(target, aPayment).Want(t, 201, "replayed")
	}
	plain.WantCount(1)
	secure.WantCount(1)
	if connections.Load() != 2 || strings.Contains(sidecar.Log(), "sesame") {
		t.Errorf("the proxy took %d connections, or its password was logged", connections.Load())
	}
}

func TestSIGTERMDrainsCallsUnderWay(t *testing.T) {
	t.Parallel()
	site, gate := harness.New(t), harness.NewGate(t)
	api, sidecar := site.TLSUpstream(gate.Created), site.Sidecar()
	underWay := sidecar.Go(api.URL+"/payments", aPayment)
	api.WaitFor(1)
	sidecar.Signal(syscall.SIGTERM)
	sidecar.WaitLog("draining")
	sidecar.Get(sidecar.Admin+"/readyz").Want(t, 503, "")

	gate.Open()
	(<-underWay).Want(t, 201, "executed")
	if code := sidecar.Wait().Code; code != 0 {
		t.Errorf("exit code %d", code)
	}
	site.Sidecar().Post(api.URL+"/payments", aPayment).Want(t, 201, "replayed")
	api.WantCount(1)
}

func TestADrainThatRunsOutLeavesTheCallUnknown(t *testing.T) {
	t.Parallel()
	site, gate := harness.New(t), harness.NewGate(t)
	api, sidecar := site.Upstream(gate.Created), site.Sidecar("--drain-timeout", "10ms")
	sidecar.Go(api.URL+"/payments", aPayment)
	api.WaitFor(1)
	if output := sidecar.Stop(); output.Code != 1 || !strings.Contains(output.Stderr, "semel calls list") {
		t.Errorf("%+v", output)
	}
	site.Sidecar().Post(api.URL+"/payments", aPayment).Want(t, 409, "outcome_unknown")
	api.WantCount(1)
}

func TestThePolicyIsReloadedUnlessTheEditIsBad(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Policy("version: 1")
	api, sidecar := site.Upstream(nil), site.Sidecar()
	sidecar.Post(api.URL+"/search", `{}`).Want(t, 201, "")

	site.Policy("routes:\n  - {name: paid-search, match: {path: /search}}")
	sidecar.WaitLog("policy reloaded")
	sidecar.Post(api.URL+"/search", `{}`).Want(t, 201, "executed")

	site.Policy("routes:\n  - {name: paid-search, match: {path: /search}, effect: never}")
	sidecar.WaitLog("policy.yaml:2")
	site.Policy("")
	sidecar.WaitLog("the file is empty")
	sidecar.Post(api.URL+"/search", `{}`).Want(t, 201, "replayed")
	if rejected := sidecar.Metric("semel_policy_reloads_total", "result=rejected"); rejected != 2 {
		t.Errorf("%v edits were counted as rejected", rejected)
	}
}

func TestASidecarSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	busy := site.Upstream(nil).Host
	for _, test := range []struct {
		flag, value string
		says        []string
	}{
		{"--policy", site.Write("key.yaml", "version: 1\r\nwindoe: 1h\r\n"), []string{"key.yaml:2", "windoe", "window"}},
		{"--policy", site.Write("value.yaml", "\n\nmode: watch\n"), []string{"value.yaml:3", "enforce", "observe"}},
		{"--policy", site.Dir + "/missing.yaml", []string{"missing.yaml"}},
		{"--upstream-ca", site.Write("roots.pem", "hello"), []string{"--upstream-ca", "no PEM certificate"}},
		{"--upstream", "api.example", []string{"http:// or https://"}},
		{"--listen", "8080", []string{"HOST:PORT"}},
		{"--listen", busy, []string{"--listen", busy}},
	} {
		output := site.Semel("proxy", "--listen", "127.0.0.1:0", test.flag, test.value)
		for _, text := range test.says {
			if output.Code == 0 || !strings.Contains(output.Stderr, text) {
				t.Errorf("%s %s does not say %q: %+v", test.flag, test.value, text, output)
			}
		}
	}
}

func TestTheDemo(t *testing.T) {
	t.Parallel()
	output := harness.New(t).Semel("demo")
	for _, line := range []string{
		"with Semel:    the API counted  3 payments",
		`without Semel: the API has the summary "wants a refund", and reviewed is false`,
		`with Semel:    the API has the summary "wants a refund", and reviewed is true`,
	} {
		if output.Code != 0 || !strings.Contains(output.Stdout, line) {
			t.Fatalf("no %q in %+v", line, output)
		}
	}
}
