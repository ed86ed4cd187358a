// Package defaults_test shows what the built binary does with no policy: a wanted
// call is sent, a duplicate is not, and both are counted at the upstream. Real
// hosts are named, but a stand-in answers for all of them.
package defaults_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// asAgent, followed by a URL, makes this binary an agent that posts to it once.
const asAgent = "-as-agent"

func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != asAgent {
		harness.Main(m)
		return
	}
	// Go's default would exempt loopback.
	client := http.Client{Transport: &http.Transport{Proxy: func(*http.Request) (*url.URL, error) { return url.Parse(os.Getenv("HTTP_PROXY")) }}}
	if _, err := client.Post(os.Args[2], "application/json", strings.NewReader(`{"n":1}`)); err != nil {
		log.Fatal(err)
	}
}

// step is one call of a transcript, and what the upstream would answer.
type step struct {
	agent   int
	method  string
	target  string // a path, or a whole URL
	body    string
	headers []string

	tool        string
	annotations string
	status      int
	reply       string // in which NEW stands for an id that no other reply has
	replyHeader http.Header
	lost        bool // its caller hangs up before the reply

	want string // "sent", "replayed" or a refusal's code
}

func request(method, target, body string) step {
	return step{method: method, target: target, body: body, status: http.StatusOK, reply: `{}`, want: "sent"}
}

func post(target, body string) step { return request(http.MethodPost, target, body) }
func del(target string) step        { return request(http.MethodDelete, target, "") }

func form(target, body string) step {
	return post(target, body).with("Content-Type: application/x-www-form-urlencoded")
}

// tool is an MCP call, whose reply is the text of its result.
func tool(name, arguments string) step {
	s := post("/mcp", fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, name, arguments))
	s.tool, s.reply = name, "done"
	return s.with("Mcp-Protocol-Version: 2025-11-25", "Accept: application/json, text/event-stream")
}

func (s step) with(headers ...string) step { s.headers = slices.Concat(s.headers, headers); return s }
func (s step) gives(reply string) step     { s.reply = reply; return s }
func (s step) answers(status int) step     { s.status = status; return s }
func (s step) creates() step               { return s.answers(http.StatusCreated).gives(`{"id":"NEW"}`) }
func (s step) byAnother() step             { s.agent = 1; return s }
func (s step) unheard() step               { s.lost = true; return s }
func (s step) replayed() step              { return s.refused("replayed") }
func (s step) refused(code string) step    { s.want = code; return s }
func (s step) keyed(header string) step    { return s.with(header + ": " + uuid.NewString()) }

// world is two agents, each with a sidecar, and an upstream for every host.
type world struct {
	*harness.Site
	upstream *harness.Upstream
	agents   []*harness.Sidecar

	mu    sync.Mutex
	steps map[string]*pending // by X-Request-Id, which is no part of a fingerprint
	tools map[string][]string // the listing of each host
	hosts int
}

type pending struct {
	step
	arrived, release chan struct{}
}

func newWorld(t testing.TB, flags ...string) *world {
	w := &world{Site: harness.New(t), steps: map[string]*pending{}, tools: map[string][]string{}}
	w.upstream = w.StandIn(w.serve)
	w.agents = []*harness.Sidecar{w.Sidecar(flags...), w.Sidecar(flags...)}
	return w
}

func (w *world) serve(reply http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var rpc struct {
		ID     json.RawMessage
		Method string
	}
	_ = json.Unmarshal(body, &rpc) // most bodies are no JSON-RPC
	w.mu.Lock()
	s, tools := w.steps[r.Header.Get("X-Request-Id")], strings.Join(w.tools[r.Host], ",")
	w.mu.Unlock()
	reply.Header().Set("Content-Type", "application/json")
	if rpc.Method == "tools/list" {
		fmt.Fprintf(reply, `{"jsonrpc":"2.0","id":%s,"result":{"tools":[%s]}}`, rpc.ID, tools)
		return
	}
	if s == nil {
		return
	}
	s.arrived <- struct{}{}
	<-s.release
	text := strings.ReplaceAll(s.reply, "NEW", fmt.Sprint("n", harness.Number(r)))
	if s.tool != "" {
		quoted, _ := json.Marshal(text)
		text = fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":%s}]}}`, rpc.ID, quoted)
	}
	for name, values := range s.replyHeader {
		reply.Header()[name] = values
	}
	reply.WriteHeader(s.status)
	fmt.Fprint(reply, text)
}

// scene is a host and a credential that no other transcript has.
type scene struct {
	*world
	host, credential string
}

func (w *world) scene(steps ...step) scene {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hosts++
	s := scene{w, fmt.Sprintf("api%d.test", w.hosts), fmt.Sprint("X-Api-Key: k", w.hosts)}
	for _, each := range steps {
		if each.tool != "" {
			w.tools[s.host] = append(w.tools[s.host], fmt.Sprintf(`{"name":%q,"annotations":%s}`, each.tool, cmp.Or(each.annotations, "{}")))
		}
	}
	return s
}

// start makes a call, whose reply waits for its release to be closed.
func (s scene) start(ctx context.Context, each step) (*pending, <-chan harness.Reply) {
	id, call := uuid.NewString(), &pending{each, make(chan struct{}, 8), make(chan struct{})}
	s.mu.Lock()
	s.steps[id] = call
	s.mu.Unlock()
	replies := make(chan harness.Reply, 1)
	go func() {
		replies <- s.agents[each.agent].DoContext(ctx, each.method, s.url(each).String(), each.body, append(slices.Clip(each.headers), s.credential, "X-Request-Id: "+id)...)
	}()
	return call, replies
}

func (s scene) url(each step) *url.URL {
	target, _ := (&url.URL{Scheme: "https", Host: s.host}).Parse(each.target)
	return target
}

// do makes a call, and says whether the upstream got it, or else how it was answered.
func (s scene) do(t testing.TB, each step) (string, harness.Reply) {
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	call, replies := s.start(ctx, each)
	if each.lost {
		<-call.arrived
		hangUp()
		reply := <-replies
		// On one connection, the sidecar has seen the hang-up before it sees this.
		s.agents[each.agent].Get("https://" + s.url(each).Host)
		close(call.release)
		harness.Eventually(t, "the call to settle", func() bool { return len(s.Calls("--status", "running", "--host", s.url(each).Host)) == 0 })
		return "sent", reply
	}
	close(call.release)
	reply := <-replies
	switch {
	case reply.Err != nil:
		t.Fatal(reply.Err)
	case len(call.arrived) > 0:
		return "sent", reply
	case reply.Outcome() == "refused":
		return cmp.Or(reply.Code(), "refused"), reply
	}
	return reply.Outcome(), reply
}

// play fails the test unless each step goes as it wants, and returns the replies.
func (s scene) play(t testing.TB, steps ...step) (replies []harness.Reply) {
	t.Helper()
	for i, each := range steps {
		got, reply := s.do(t, each)
		if got != each.want {
			t.Fatalf("step %d, %s %s %.200s: %s, want %s\n%.500s", i+1, each.method, each.target, each.body, got, each.want, reply.Body)
		}
		replies = append(replies, reply)
	}
	return replies
}

func playAll(t *testing.T, transcripts map[string][]step) {
	t.Parallel()
	w := newWorld(t)
	for name, steps := range transcripts {
		t.Run(name, func(t *testing.T) { w.scene(steps...).play(t, steps...) })
	}
}

func holds(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if wanted, negated := strings.CutPrefix(part, "!"); strings.Contains(text, wanted) == negated {
			t.Errorf("%q does not hold of:\n%s", part, text)
		}
	}
}
