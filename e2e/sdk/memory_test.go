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
		step{"update:cake", "done"},
		step{"collections", "['1', 'notes']"},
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

func TestChromaUsersThatAreNumbers(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	port := startChroma(t, site)
	site.Policy(fmt.Sprintf(`memory: [{use: chroma, host: "127.0.0.1:%s"}]`, port))
	as := func(session string, steps ...step) { drive(t, site, session, "chroma_notes.py", port, steps...) }

	as("", step{"add-for:7", "done"}, step{"add-for:42", "done"})
	as("42",
		step{"get-user:42", `["42's"]`},
		step{"update:42's", "done"},
		step{"owners", "['42']"},
		step{"add:tea", "done"},
		step{"get", `["42's", 'tea']`},
		step{"get-user:42", `["42's", 'tea']`},
		step{"get-user:7", "session_mismatch"},
		step{"delete-user:42", "done"},
	)
	as("", step{"get", `["7's"]`})
}

// serve starts one of the small servers, and returns its port.
func serve(t *testing.T, site *harness.Site, script string) (port string) {
	site.Setenv("MEM0_TELEMETRY", "false")
	site.Setenv("MEM0_DIR", site.Dir)
	server := site.StartCommand(inSite(t, site, "python", "clients/"+script))
	harness.Eventually(t, script+" to listen", func() bool { return server.Exited() || strings.HasSuffix(server.Stdout(), "\n") })
	if server.Exited() {
		t.Fatal(server.Log())
	}
	return strings.TrimSpace(server.Stdout())
}

// addedID returns the id of the one record that Mem0's reply lists.
func addedID(t *testing.T, reply harness.Reply) string {
	t.Helper()
	var added struct{ Results []struct{ ID string } }
	if err := json.Unmarshal([]byte(reply.Body), &added); err != nil || len(added.Results) != 1 {
		t.Fatalf("got %+v", reply)
	}
	return added.Results[0].ID
}

func TestSessionsShareMem0ThroughItsClient(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	port := serve(t, site, "mem0_server.py")
	// This sidecar has no policy, so the record is in no index.
	secret := addedID(t, site.Sidecar().Post("http://127.0.0.1:"+port+"/memories", `{"user_id":"lee","agent_id":"helper","messages":"secret"}`))
	site.Policy(fmt.Sprintf(`memory: [{use: mem0-platform, host: "127.0.0.1:%s"}]`, port))
	as := func(session string, steps ...step) { drive(t, site, session, "mem0_notes.py", port, steps...) }

	const refused = "This is session"
	as("kim",
		step{"add:tea", "['tea']"},
		step{"list", "['tea']"},
		step{"search", "['tea']"},
		step{"search:kim", "['tea']"},
		step{"update", "done"},
		step{"get", "['coffee']"},
		step{"history", "['coffee', 'tea']"},
		step{"feedback", "done"},
		step{"batch-update", "done"},
		step{"list:kim", "['cocoa']"},
		step{"delete", "done"},
		step{"delete", "MemoryNotFoundError"},
		step{"add:tea", "['tea']"},
		step{"list", "['tea']"},
		step{"batch-delete", "done"},
		step{"add:cake", "['cake']"},
		step{"delete-all:kim", "done"},
		step{"list", "[]"},
		step{"add:cake", "['cake']"},
		step{"list", "['cake']"},
		step{"delete-user:kim", "done"},
		step{"list", "[]"},

		step{"add-for:lee", refused},
		step{"search:lee", refused},
		step{"get:" + secret, refused},
		step{"history:" + secret, refused},
		step{"feedback:" + secret, refused},
		step{"update:" + secret, refused},
		step{"batch-delete:" + secret, refused},
		step{"delete-all:lee", refused},
		step{"delete-user:lee", refused},
		step{"reset", "not known to keep to one session"},
	)
	as("", step{"list", "['secret']"})
}

func TestSessionsShareASelfHostedMem0(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	url := "http://127.0.0.1:" + serve(t, site, "mem0_server.py")
	secret := addedID(t, site.Sidecar().Post(url+"/memories", `{"user_id":"lee","agent_id":"helper","messages":"secret"}`))
	site.Policy(fmt.Sprintf(`memory: [{use: mem0, host: %q}]`, strings.TrimPrefix(url, "http://")))
	kim := site.Sidecar("--session", "kim")
	tea := addedID(t, kim.Post(url+"/memories", `{"agent_id":"helper","messages":"tea"}`))

	for _, c := range []struct {
		method, path, body string
		status             int
		want               string
	}{
		{"GET", "/memories?agent_id=helper", "", 200, "tea"},
		{"POST", "/search", `{"query":"drinks","filters":{"user_id":"*"}}`, 200, "tea"},
		{"POST", "/search", `{"query":""}`, 400, "query"},
		{"PUT", "/memories/" + tea, `{"text":"coffee"}`, 200, "updated"},
		{"GET", "/memories/" + tea + "/history", "", 200, "coffee"},
		{"GET", "/memories/" + secret, "", 403, "session_mismatch"},
		{"DELETE", "/memories/" + secret, "", 403, "session_mismatch"},
		{"DELETE", "/memories?agent_id=helper", "", 200, "deleted"},
		{"DELETE", "/memories/" + tea, "", 404, ""},
	} {
		reply := kim.Do(c.method, url+c.path, c.body)
		if reply.Status != c.status || !strings.Contains(reply.Body, c.want) || strings.Contains(reply.Body, "secret") {
			t.Errorf("%s %s: got %d %s", c.method, c.path, reply.Status, reply.Body)
		}
	}
	if addedID(t, site.Sidecar("--session", "lee").Get(url+"/memories")) != secret {
		t.Error("lee's record is gone")
	}
}

func TestSessionsShareQdrantThroughLangChain(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	port := serve(t, site, "qdrant_server.py")
	site.Policy(fmt.Sprintf(`memory: [{use: qdrant, host: "127.0.0.1:%s"}]`, port))
	as := func(session string, steps ...step) { drive(t, site, session, "qdrant_notes.py", port, steps...) }

	as("", step{"add-for:lee", "done"})
	as("kim",
		step{"add:tea", "done"},
		step{"add-for:kim", "done"},
		step{"search", `["kim's", 'tea']`},
		step{"search-user:kim", `["kim's", 'tea']`},
		step{"like:tea", `["kim's"]`},
		step{"move:tea", "done"},
		step{"untag:tea", "done"},
		step{"disown:tea", "route_denied"},
		step{"delete:kim", "done"},
		step{"batch", "['tea', 'tea']"},

		step{"add-for:ann", "session_mismatch"},
		step{"search-user:lee", "session_mismatch"},
		step{"like:lee", "session_mismatch"},
		step{"move:lee", "session_mismatch"},
		step{"untag:lee", "session_mismatch"},
		step{"delete:lee", "session_mismatch"},
	)
	as("lee", step{"search-user:lee", `["lee's"]`})
	as("", step{"search", `["lee's", 'tea']`})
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
