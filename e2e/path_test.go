package e2e

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// postRaw posts to a target as it is written, which net/http would not, and
// returns the reply's mark.
func postRaw(t *testing.T, sidecar *harness.Sidecar, target string) string {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(sidecar.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{}", target)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.Header.Get("Semel-Outcome")
}

func targetsAt(api *harness.Upstream) (targets []string) {
	for _, request := range api.Requests() {
		targets = append(targets, request.Target)
	}
	return targets
}

func TestEscapesCountBesideBareCharacters(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	api := site.Upstream(nil)
	sidecar := site.Sidecar("--upstream", api.URL)
	paths := []string{"/a%2Fb|c", "/a/b|c", "/ü%3Bb", "/ü;b", "/{a}%2F^", "/{a}/^"}
	for _, path := range paths {
		if first, second := postRaw(t, sidecar, path), postRaw(t, sidecar, api.URL+path); first != "executed" || second != "replayed" {
			t.Errorf("%s was %s, then %s", path, first, second)
		}
	}
	postRaw(t, sidecar, "//a%2Fb|c") // net/http cannot write this one bare
	if got, want := targetsAt(api), append(paths, "//a%2Fb%7Cc"); !slices.Equal(got, want) {
		t.Errorf("the upstream got %q, want %q", got, want)
	}
}

func TestAResendGoesToTheFirstSendsPath(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Policy("routes: [{name: pay, match: {method: POST}, upstream_key: {ttl: 1h}}]")
	var mended atomic.Bool
	api := site.Upstream(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case mended.Load():
		case harness.Number(r) == 1:
			w.WriteHeader(http.StatusInternalServerError)
		default:
			w.WriteHeader(http.StatusForbidden) // which ends the owner's own resends
		}
	})
	sidecar := site.Sidecar()
	const path = "/a%2Fb|c"
	postRaw(t, sidecar, api.URL+path)
	mended.Store(true)
	if mark := postRaw(t, sidecar, api.URL+path); mark != "replayed" || !slices.Equal(targetsAt(api), []string{path, path, path}) {
		t.Errorf("the duplicate was %s, and the upstream got %q", mark, targetsAt(api))
	}
}
