package memory

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

const (
	kimsRecord = `{"id":"m0","memory":"tea","user_id":"kim"}`
	leesRecord = `{"id":"m1","memory":"secret","user_id":"lee"}`
)

// dictated answers with the status and the body that the request's headers give.
func dictated(w http.ResponseWriter, r *http.Request) {
	status, _ := strconv.Atoi(r.Header.Get("X-Status"))
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Retry-After", "7")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, r.Header.Get("X-Body"))
}

func TestRepliesOfEveryStatusAreScreened(t *testing.T) {
	t.Parallel()
	site, up := guard(t, "mem0", dictated)
	kim := site.Sidecar("--session", "kim")
	for _, status := range []int{300, 400, 409, 429, 500, 503} {
		for i, c := range []struct{ path, body, want string }{
			{"/search", `{"results":[` + kimsRecord + `,` + leesRecord + `]}`, `{"results":[` + kimsRecord + `]}`},
			{"/search", `{"detail":{"conflicts":[` + leesRecord + `]}}`, "withheld"},
			{"/search", `Traceback: ` + leesRecord, "withheld"},
			{"/memories", leesRecord, "withheld"},
			{"/search", `{"detail":[{"loc":["body","query"],"input":{"user_id":"kim"}}]}`, `{"detail":[{"loc":["body","query"],"input":{"user_id":"kim"}}]}`},
			{"/search", `["One filter is required"]`, `["One filter is required"]`},
			{"/search", `Try later`, `Try later`},
		} {
			reply := kim.Post(up.URL+c.path, fmt.Sprintf(`{"n":"%d %d"}`, status, i), fmt.Sprint("X-Status: ", status), "X-Body: "+c.body)
			if reply.Status != status || reply.Header.Get("Retry-After") != "7" || !strings.Contains(reply.Body, c.want) || strings.Contains(reply.Body, "secret") {
				t.Errorf("%d %s from %s: got %d %s", status, c.body, c.path, reply.Status, reply.Body)
			}
		}
	}
}

func TestListsThatTheProfileDoesNotNameAreScreened(t *testing.T) {
	t.Parallel()
	site, up := guard(t, "mem0", dictated)
	kim := site.Sidecar("--session", "kim")
	for _, beside := range []string{
		`[` + leesRecord + `]`, `{"hits":[[` + leesRecord + `]]}`, `{"m1":` + leesRecord + `}`, `[{"memory":"secret"}]`, `["secret"]`,
	} {
		body := `X-Body: {"count":2,"results":[` + kimsRecord + `],"related":` + beside + `}`
		wantBody(t, kim.Get(up.URL+"/memories", "X-Status: 200", body), "tea", `"count":2`, "!secret")
	}
	// This route's reply is not described at all.
	history := func(body string) harness.Reply {
		return kim.Get(up.URL+"/memories/m0/history", "X-Status: 200", "X-Body: "+body)
	}
	wantBody(t, history(`[{"id":"h0","new_memory":"tea"}]`), "tea")
	history(`[`+leesRecord+`]`).Want(t, 403, "session_mismatch")
}

func TestAnAddThatIsAnsweredWithAnothersRecord(t *testing.T) {
	t.Parallel()
	const unowned = `{"id":"m1","memory":"secret","event":"UPDATE"}`
	for name, c := range map[string]struct {
		record  string
		indexed bool
	}{
		"which names its owner":   {leesRecord, false},
		"which the index knows":   {unowned, true},
		"from before any sidecar": {unowned, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := &mem0{}
			store.add("kim", "tea")
			store.add("lee", "secret")
			site, up := guard(t, "mem0", func(w http.ResponseWriter, r *http.Request) {
				if r.Method != http.MethodPost {
					store.ServeHTTP(w, r)
					return
				}
				_, _ = io.WriteString(w, `{"results":[{"id":"m0","memory":"tea"},`+c.record+`]}`)
			})
			sidecar := site.Sidecar()
			if c.indexed {
				wantBody(t, sidecar.Get(up.URL+"/memories", as("lee")), "secret")
			}

			wantBody(t, sidecar.Post(up.URL+"/memories", `{"text":"tea"}`, as("kim")), "tea", "!secret")
			sidecar.Do("DELETE", up.URL+"/memories/m1", "", as("kim")).Want(t, 403, "session_mismatch")
			if got := whose(site, "m0") + whose(site, "m1"); got != "kimlee" {
				t.Errorf("the records belong to %q", got)
			}
			wantBody(t, sidecar.Get(up.URL+"/memories/m1", as("lee")), "secret")
		})
	}
}

func TestAResultFromBeforeTheDeclarationIsScreenedAsItIsReplayed(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	up := site.Upstream(dictated)
	const routes = "routes: [{name: all, match: {method: POST}}]\n"
	site.Policy(routes)
	kim := site.Sidecar("--session", "kim")
	replies := map[string]string{"/search": `{"results":[` + kimsRecord + `,` + leesRecord + `]}`, "/memories": leesRecord}
	post := func(path string) harness.Reply {
		return kim.Post(up.URL+path, `{"user_id":"kim"}`, "X-Status: 200", "X-Body: "+replies[path])
	}
	wantBody(t, post("/search"), "secret")
	wantBody(t, post("/memories"), "secret")

	site.Policy(routes + fmt.Sprintf("memory: [{use: mem0, host: %q}]", up.Host))
	kim.WaitLog("policy reloaded")
	wantBody(t, post("/search").Want(t, 200, "replayed"), "tea", "!secret")
	if reply := post("/memories").Want(t, 409, "already_done"); strings.Contains(reply.Body, "secret") {
		t.Errorf("got %s", reply.Body)
	}
	up.WantCount(2)
}

func TestRecordsThatAPlatformGivesWithoutOwners(t *testing.T) {
	t.Parallel()
	site, up := guard(t, "mem0-platform", func(w http.ResponseWriter, r *http.Request) {
		const bare = `"results":[{"id":"m0","memory":"tea"},{"id":"m1","memory":"secret"}]`
		_, _ = io.WriteString(w, map[string]string{
			"/v1/memories/user/kim/": `{` + bare + `}`,
			"/v1/event/e0/":          `{"id":"e0","status":"SUCCEEDED","payload":{"user_id":"kim","messages":["hello"]},` + bare + `}`,
			"/v1/event/e1/":          `{"id":"e1","status":"PENDING","payload":{"user_id":"lee","messages":["secret"]}}`,
			"/v1/event/e2/":          `{"id":"e2","status":"PENDING"}`,
			"/v1/memories/m0/":       kimsRecord,
			"/v1/memories/m1/":       leesRecord,
			"/v2/entities/user/kim/": `[{"id":"7","name":"kim","type":"user"}]`,
			"/v1/entities/user/7/":   `{"message":"deleted"}`,
		}[r.URL.Path])
	})
	kim := site.Sidecar("--session", "kim")
	wantBody(t, kim.Get(up.URL+"/v1/memories/user/kim/"), "tea", "!secret")
	wantBody(t, kim.Get(up.URL+"/v1/event/e0/"), "SUCCEEDED", "hello", "tea", "!secret")
	wantBody(t, kim.Get(up.URL+"/v1/event/e2/"), "PENDING")
	kim.Get(up.URL+"/v1/event/e1/").Want(t, 403, "session_mismatch")
	wantBody(t, kim.Do("DELETE", up.URL+"/v1/entities/user/7/", ""), "deleted")
	kim.Do("DELETE", up.URL+"/v1/entities/user/8/", "").Want(t, 404, "session_mismatch")
}
