package memory

import (
	"fmt"
	"net/http"
	"testing"
)

func TestAnIDThatTheServiceMayYetGiveOutIsNotWritten(t *testing.T) {
	t.Parallel()
	for _, method := range []string{"PUT", "DELETE"} {
		store := &mem0{}
		site, up := guard(t, "mem0", func(w http.ResponseWriter, r *http.Request) {
			store.ServeHTTP(w, r)
			store.mu.Lock()
			defer store.mu.Unlock()
			store.add("lee", "secret") // just after the lookup has found nothing
		})
		site.Sidecar("--session", "kim").Do(method, up.URL+"/memories/m0", `{"text":"x"}`).Want(t, 404, "session_mismatch")
		up.WantCount(1)
	}
}

func TestAnIDThatIsGivenOutAgainIsItsNewOwners(t *testing.T) {
	t.Parallel()
	store := &mem0{}
	site, up := guard(t, "mem0", store.ServeHTTP)
	sidecar := site.Sidecar()
	wantBody(t, sidecar.Post(up.URL+"/memories", `{"text":"tea"}`, as("kim")), "m0")
	store.mu.Lock()
	store.records = nil
	store.mu.Unlock()

	wantBody(t, sidecar.Post(up.URL+"/memories", `{"text":"secret"}`, as("lee")), "m0")
	sidecar.Do("DELETE", up.URL+"/memories/m0", "", as("kim")).Want(t, 403, "session_mismatch")
}

func TestAQueryByAnothersPoint(t *testing.T) {
	t.Parallel()
	site, up := guard(t, "qdrant", new(qdrant).ServeHTTP)
	sidecar, points := site.Sidecar(), up.URL+"/collections/c/points"
	wantBody(t, sidecar.Do("PUT", points, `{"points":[{"id":1}]}`, as("kim")), "result")
	wantBody(t, sidecar.Do("PUT", points, `{"points":[{"id":2}]}`, as("lee")), "result")

	for _, query := range []string{
		`{"query":%d}`,
		`{"query":{"nearest":%d}}`,
		`{"prefetch":[{"prefetch":{"query":%d}}],"query":{"fusion":"rrf"}}`,
		`{"query":{"recommend":{"positive":[[0.5,3]],"negative":[%d]}}}`,
		`{"query":{"discover":{"target":%d}}}`,
		`{"query":{"discover":{"target":[0.5,3],"context":{"positive":[0.5,3],"negative":%d}}}}`,
		`{"query":{"context":[{"positive":%d,"negative":[0.5,3]}]}}`,
		`{"query":{"relevance_feedback":{"target":[0.5,3],"feedback":[{"example":%d,"score":3}]}}}`,
	} {
		for path, body := range map[string]string{"/query": query, "/query/batch": `{"searches":[{},` + query + `]}`} {
			before := up.Count()
			wantBody(t, sidecar.Post(points+path, fmt.Sprintf(body, 1), as("kim")), "result")
			sidecar.Post(points+path, fmt.Sprintf(body, 2), as("kim")).Want(t, 403, "session_mismatch")
			up.WantCount(before + 1)
		}
	}
}

func TestAnAddIsSentAgainAfterADeleteThatMayHaveUndoneIt(t *testing.T) {
	t.Parallel()
	site, up := guard(t, "mem0-platform", func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			answer(w, record{ID: "m0", User: "kim"})
		} else {
			answer(w, map[string]any{"status": "PENDING", "event_id": "e0"})
		}
	})
	site.Policy(fmt.Sprintf("{routes: [{name: add, match: {path: /v3/memories/add}}], memory: [{use: mem0-platform, host: %q}]}", up.Host))
	sidecar := site.Sidecar()
	add := func(session, mark string) {
		sidecar.Post(up.URL+"/v3/memories/add/", `{"messages":["tea"]}`, as(session)).Want(t, 200, mark)
	}

	add("lee", "executed")
	add("kim", "executed")
	for _, path := range []string{"/v1/memories/m0/", "/v1/memories/?agent_id=a", "/v2/entities/user/kim/"} {
		add("kim", "replayed")
		wantBody(t, sidecar.Do("DELETE", up.URL+path, "", as("kim")), "PENDING")
		add("kim", "executed")
	}
	add("lee", "replayed")
}
