//go:build sdk

package sdk

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// step is what a driver is asked to do, and a part of the line that it must print.
type step struct{ do, want string }

// drive runs a memory driver: under "semel run" if it is given a session.
func drive(t *testing.T, site *harness.Site, session, driver, server string, steps ...step) {
	t.Helper()
	args := []string{"clients/" + driver, server}
	for _, s := range steps {
		args = append(args, s.do)
	}
	command := inSite(t, site, "python", args...)
	if session != "" {
		command = site.Command(append([]string{"run", "--session", session, "--", "python"}, args...)...)
	}
	output := site.StartCommand(command).Wait()
	lines := strings.Split(strings.TrimSpace(output.Stdout), "\n")
	if output.Code != 0 || len(lines) != len(steps) {
		t.Fatalf("as %q: %+v", session, output)
	}
	for i, s := range steps {
		if !strings.Contains(lines[i], s.want) {
			t.Errorf("as %q, %s: got %s, want %s", session, s.do, lines[i], s.want)
		}
	}
}

func startChroma(t *testing.T, site *harness.Site) (port string) {
	// The port stays taken on another address, so that it goes to nobody else.
	reserved, err := net.Listen("tcp", "127.0.0.2:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { reserved.Close() })
	_, port, _ = net.SplitHostPort(reserved.Addr().String())
	site.Setenv("ANONYMIZED_TELEMETRY", "false")
	site.StartCommand(inSite(t, site, "chroma", "run", "--host", "127.0.0.1", "--port", port, "--path", site.Dir+"/chroma"))
	harness.Eventually(t, "Chroma to listen", func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		return err == nil && conn.Close() == nil
	})
	return port
}

func TestSessionsShareAChromaCollection(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	port := startChroma(t, site)
	site.Policy(fmt.Sprintf(`memory: [{use: chroma, host: "127.0.0.1:%s"}]`, port))
	as := func(session string, steps ...step) { drive(t, site, session, "chroma_notes.py", port, steps...) }

	as("lee", step{"add:secret", "done"})
	as("kim",
		step{"add:tea", "done"},
		step{"add:cake", "done"},
		step{"get", "['cake', 'tea']"},
		step{"query", "['cake', 'tea']"},
		step{"get:secret", "[]"},
		step{"get-others:kim", "[]"},
		step{"get-user:lee", "session_mismatch"},
		step{"upsert:secret", "session_mismatch"},
		step{"delete:secret", "session_mismatch"},
		step{"delete:cake", "done"},
		step{"drop", "route_denied"},
	)
	as("", step{"query", "['secret', 'tea']"}, step{"get-user:lee", "['secret']"}, step{"get-user:kim", "['tea']"})

	var owners []struct{ Session string }
	if site.JSON(&owners, "sessions", "whose", "secret"); fmt.Sprint(owners) != "[{lee}]" {
		t.Errorf("the index says %v", owners)
	}
}

// langGraphStore stands in for the server. It compares
// a prefix as text, so that kim's search also finds kim2's items.
type langGraphStore struct{ namespaces sync.Map }

func (s *langGraphStore) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Namespace, Prefix []string
		Search            []string `json:"namespace_prefix"`
	}
	_ = json.NewDecoder(r.Body).Decode(&body)
	named := strings.Join(body.Namespace, ".") + strings.Join(body.Prefix, ".") + strings.Join(body.Search, ".") + r.URL.Query().Get("namespace")
	items, namespaces := []any{}, []any{}
	for name, labels := range s.namespaces.Range {
		if strings.HasPrefix(name.(string), named) {
			items, namespaces = append(items, map[string]any{"namespace": labels, "key": "likes"}), append(namespaces, labels)
		}
	}

	w.Header().Set("Content-Type", "application/json")
	switch r.Method + " " + r.URL.Path {
	case "PUT /store/items":
		s.namespaces.Store(named, body.Namespace)
		w.WriteHeader(http.StatusNoContent)
	case "DELETE /store/items":
		s.namespaces.Delete(named)
		w.WriteHeader(http.StatusNoContent)
	case "GET /store/items":
		_ = json.NewEncoder(w).Encode(items[0])
	case "POST /store/items/search":
		_ = json.NewEncoder(w).Encode(map[string]any{"items": items})
	default:
		_ = json.NewEncoder(w).Encode(map[string]any{"namespaces": namespaces})
	}
}

func TestSessionsShareALangGraphStore(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	server := site.Upstream(new(langGraphStore).ServeHTTP)
	site.Policy(fmt.Sprintf(`memory: [{use: langgraph-store, host: %q}]`, server.Host))
	// This client ignores proxy variables, so its base URL is the sidecar.
	at := func(url string, steps ...step) { drive(t, site, "", "langgraph_store.py", url, steps...) }

	at(server.URL, step{"put:kim2.notes", "done"})
	at(site.Sidecar("--session", "kim", "--upstream", server.URL).URL,
		step{"put:kim.notes", "done"},
		step{"get:kim.notes", "['kim.notes']"},
		step{"search:kim", "['kim.notes']"},
		step{"search", "['kim.notes']"},
		step{"list", "['kim.notes']"},
		step{"get:kim2.notes", "session_mismatch"},
		step{"put:kim2.other", "session_mismatch"},
		step{"delete:kim2.notes", "session_mismatch"},
	)
	at(server.URL, step{"search:kim", "['kim.notes', 'kim2.notes']"})
}
