// Package memory tests session isolation on the built binary, against stand-ins
// that are written from the APIs' descriptions and filter badly on purpose.
package memory

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// guard starts a service, and a site whose policy puts a profile on it.
func guard(t *testing.T, profile string, service http.HandlerFunc) (*harness.Site, *harness.Upstream) {
	site := harness.New(t)
	up := site.Upstream(service)
	site.Policy(fmt.Sprintf("memory: [{use: %s, host: %q, global: [handbook], curators: [librarian]}]", profile, up.Host))
	return site, up
}

func as(session string) string { return "Semel-Session: " + session }

func answer(w http.ResponseWriter, document any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(document)
}

// wantBody fails unless a reply holds the words, and none of those marked with "!".
func wantBody(t *testing.T, reply harness.Reply, words ...string) {
	t.Helper()
	for _, word := range words {
		if word, banned := strings.CutPrefix(word, "!"); reply.Status != http.StatusOK || strings.Contains(reply.Body, word) == banned {
			t.Errorf("got %d %s (%v), want %q", reply.Status, reply.Body, reply.Err, words)
			return
		}
	}
}

func whose(site *harness.Site, record string) (owner string) {
	var entries []struct{ Session string }
	if json.Unmarshal([]byte(site.Semel("sessions", "whose", record, "--json").Stdout), &entries) == nil {
		owner = entries[0].Session
	}
	return owner
}
