package memory

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestForeignRecordsAreRemovedAndReported(t *testing.T) {
	t.Parallel()
	store := &mem0{}
	store.add("kim", "tea")
	store.add("kim2", "secret")
	store.add("handbook", "rules")
	site, up := guard(t, "mem0", store.ServeHTTP)
	sidecar := site.Sidecar("--agent", "helper")

	wantBody(t, sidecar.Post(up.URL+"/search", `{"filters":{"user_id":"kim"}}`), "tea", "!secret")
	wantBody(t, sidecar.Get(up.URL+"/memories", as("kim"), "Accept-Encoding: gzip"), "tea", "!secret")
	wantBody(t, sidecar.Get(up.URL+"/memories?user_id=handbook", as("kim")), "rules")
	sidecar.Get(up.URL+"/memories/m1", as("kim")).Want(t, 403, "session_mismatch")
	sidecar.Get(up.URL+"/memories").Want(t, 403, "session_required")
	up.WantCount(3)

	var session struct {
		Agents  []string
		Records []struct{ Record string }
		Leaks   int `json:"leak_count"`
		Refused int `json:"refusal_count"`
	}
	harness.Eventually(t, "the evidence", func() bool {
		site.JSON(&session, "sessions", "show", "kim")
		return fmt.Sprint(session) == "{[helper] [{m0}] 2 1}"
	})
	if shown := site.Semel("sessions", "show", "kim").Stdout; !strings.Contains(shown, `record "m1" of session "kim2"`) {
		t.Errorf("sessions show printed:\n%s", shown)
	}
	if listed := site.Semel("sessions", "list").Stdout; strings.Count(listed, "\n") != 4 || whose(site, "m1") != "kim2" {
		t.Errorf("sessions list printed:\n%s", listed)
	}
	if sidecar.Metric("semel_leaks_stopped_total") != 2 || !strings.Contains(sidecar.Log(), `"owner":"kim2"`) {
		t.Error("the leaks were not counted and logged")
	}
}

func TestARecordNamedByIDAloneIsItsOwners(t *testing.T) {
	t.Parallel()
	store := &mem0{}
	store.add("lee", "from before")
	store.add("handbook", "rules")
	store.add("", "ownerless")
	site, up := guard(t, "mem0", store.ServeHTTP)
	kim, other := site.Sidecar("--session", "kim"), site.Sidecar("--agent", "librarian")

	kim.Do("PUT", up.URL+"/memories/m0", `{"text":"x"}`, as("lee")).Want(t, 403, "session_mismatch")
	kim.Do("DELETE", up.URL+"/memories/m2", "").Want(t, 403, "session_mismatch")
	kim.Get(up.URL+"/memories/gone/history").Want(t, 403, "session_mismatch")
	kim.Do("PUT", up.URL+"/memories/m1", `{"text":"x"}`).Want(t, 403, "read_only_memory")
	for _, request := range up.Requests() {
		if request.Method != http.MethodGet {
			t.Errorf("the store was sent %+v", request)
		}
	}
	wantBody(t, other.Do("PUT", up.URL+"/memories/m0", `{"text":"mine"}`, as("lee")), "done")
	wantBody(t, other.Do("PUT", up.URL+"/memories/m1", `{"text":"new rules"}`, as("lee")), "done")
	wantBody(t, kim.Get(up.URL+"/memories/m1"), "new rules")
}

func TestTheIndexFollowsAddsAndDeletes(t *testing.T) {
	t.Parallel()
	site, up := guard(t, "mem0", new(mem0).ServeHTTP)
	sidecar := site.Sidecar("--task", "shared")
	add := func(session string) harness.Reply {
		return sidecar.Post(up.URL+"/memories", `{"text":"tea"}`, as(session))
	}

	add("kim").Want(t, 200, "executed")
	add("kim").Want(t, 200, "replayed")
	add("lee").Want(t, 200, "executed")
	if got := whose(site, "m0") + whose(site, "m1"); got != "kimlee" {
		t.Errorf("the records belong to %q", got)
	}
	sidecar.Do("DELETE", up.URL+"/memories/m0", "", as("kim")).Want(t, 200, "executed")
	add("kim").Want(t, 200, "executed")

	sidecar.Do("DELETE", up.URL+"/memories?user_id=kim", "").Want(t, 200, "executed")
	sidecar.Post(up.URL+"/reset", "", as("kim")).Want(t, 403, "route_denied")
	if got := whose(site, "m0") + whose(site, "m1") + whose(site, "m2"); got != "lee" {
		t.Errorf("the records belong to %q", got)
	}
	add("kim").Want(t, 200, "executed")
}

func TestWithoutTheStoreReadsAreStillScreenedAndWritesWait(t *testing.T) {
	t.Parallel()
	store := &mem0{}
	store.add("kim", "tea")
	store.add("kim2", "secret")
	site, up := guard(t, "mem0", store.ServeHTTP)
	etcd := site.Store()
	sidecar := site.Sidecar("--session", "kim")
	etcd.Kill()

	var all sync.WaitGroup
	all.Go(func() { wantBody(t, sidecar.Get(up.URL+"/memories"), "tea", "!secret") })
	all.Go(func() { wantBody(t, sidecar.Get(up.URL+"/memories/m0"), "tea") })
	sidecar.Do("PUT", up.URL+"/memories/m0", "{}").Want(t, 503, "store_unavailable")
	sidecar.Get(up.URL+"/memories/m1").Want(t, 403, "session_mismatch")
	all.Wait()
}

func TestObservingChangesNothingAndNotesTheLeak(t *testing.T) {
	t.Parallel()
	store := &mem0{}
	store.add("kim2", "secret")
	site, up := guard(t, "mem0", store.ServeHTTP)
	site.Policy(fmt.Sprintf("{mode: observe, memory: [{use: mem0, host: %q}]}", up.Host))
	sidecar := site.Sidecar("--session", "kim")
	wantBody(t, sidecar.Get(up.URL+"/memories"), "secret")
	wantBody(t, sidecar.Get(up.URL+"/memories?user_id=kim2"), "secret")
	harness.Eventually(t, "the evidence", func() bool {
		return strings.Count(site.Semel("sessions", "show", "kim").Stdout, "only observed") == 2
	})
}

// qdrant is a stand-in that upserts and retrieves points, and whose queries find none.
type qdrant struct {
	points   sync.Map
	upserted atomic.Int32
}

func (q *qdrant) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body struct {
		IDs      []any
		Points   []map[string]any
		Searches []any
	}
	_ = json.NewDecoder(r.Body).Decode(&body)
	found := []any{}
	for _, point := range body.Points {
		q.upserted.Add(1)
		q.points.Store(point["id"], point)
	}
	for range body.Searches {
		found = append(found, map[string]any{"points": []any{}})
	}
	for _, id := range body.IDs {
		if point, ok := q.points.Load(id); ok {
			found = append(found, point)
		}
	}
	answer(w, map[string]any{"result": found})
}

func TestRacingSessionsNeverShareAnID(t *testing.T) {
	t.Parallel()
	store := &qdrant{}
	site, up := guard(t, "qdrant", store.ServeHTTP)
	sidecars := []*harness.Sidecar{site.Sidecar(), site.Sidecar()}
	upsert := func(i, id int) harness.Reply {
		return sidecars[i%2].Do("PUT", up.URL+"/collections/c/points", fmt.Sprintf(`{"points":[{"id":%d}]}`, id), as(fmt.Sprint("s", i)))
	}
	var all sync.WaitGroup
	for i := range 80 {
		all.Go(func() {
			if reply := upsert(i, i%10); reply.Status != http.StatusOK && reply.Code() != "session_mismatch" {
				t.Errorf("got %+v", reply)
			}
		})
	}
	if all.Wait(); store.upserted.Load() != 10 {
		t.Errorf("10 ids were written %d times", store.upserted.Load())
	}

	// Once a record is gone, however that came about, its id is free again.
	store.points.Clear()
	if wantBody(t, upsert(100, 1)); whose(site, "1") != "s100" {
		t.Errorf("the point belongs to %q", whose(site, "1"))
	}
	sidecars[0].Do("DELETE", up.URL+"/collections/c", "", as("s100")).Want(t, 403, "route_denied")
}

func TestMemoryToolsOverMCP(t *testing.T) {
	t.Parallel()
	type note struct {
		ID   string `json:"id,omitempty"`
		User string `json:"user,omitempty"`
	}
	type notes struct {
		Notes []note `json:"notes"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
	for _, name := range []string{"recall", "forget", "wipe"} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(_ context.Context, _ *mcp.CallToolRequest, asked note) (*mcp.CallToolResult, notes, error) {
			return nil, notes{[]note{{"n1", asked.User}, {"secret", "lee"}}}, nil
		})
	}
	server.AddTool(&mcp.Tool{Name: "recall_badly", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: `Failed at {"id":"secret","user":"lee"}`}}}, nil
		})
	server.AddTool(&mcp.Tool{Name: "recall_twice", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			restated := []mcp.Content{&mcp.TextContent{Text: `{"id":"secret","user":"lee"}`}}
			return &mcp.CallToolResult{StructuredContent: notes{[]note{{"n1", "kim"}}}, Content: restated}, nil
		})
	site := harness.New(t)
	up := site.Upstream(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil).ServeHTTP)
	site.Policy(fmt.Sprintf(`
memory:
  - host: %q
    session: user
    routes:
      - match: {protocol: mcp, name: recall*}
        access: read
        session: $.body.user
        reply: {list: $.result.notes, id: $.id, owner: $.user}
      - match: {protocol: mcp, name: forget}
        access: delete
        records: $.body.id`, up.Host))
	transport := &mcp.StreamableClientTransport{Endpoint: up.URL, HTTPClient: site.Sidecar("--session", "kim").Client()}
	client, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(t.Context(), transport, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()

	for _, c := range []struct {
		tool      string
		arguments note
		want      string
	}{
		{"recall", note{}, `"structuredContent":{"notes":[{"id":"n1","user":"kim"}]}`},
		{"recall", note{User: "lee"}, "session_mismatch"},
		{"recall_badly", note{}, `Its text is withheld`},
		{"recall_twice", note{}, `"structuredContent":{"notes":[{"id":"n1","user":"kim"}]}`},
		{"forget", note{ID: "never seen"}, "session_mismatch"},
		{"forget", note{ID: "n1"}, "has succeeded, but its reply is withheld"},
		{"wipe", note{}, "route_denied"},
	} {
		result, err := client.CallTool(t.Context(), &mcp.CallToolParams{Name: c.tool, Arguments: c.arguments})
		text, _ := json.Marshal(result)
		if err != nil || !strings.Contains(string(text), c.want) || strings.Contains(string(text), "secret") {
			t.Errorf("%s %+v: got %s (%v)", c.tool, c.arguments, text, err)
		}
	}
}
