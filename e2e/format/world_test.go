package format_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// world is a site whose every host is one upstream. Hosts are part of a
// fingerprint, so they have fixed names, and are reached through a proxy.
type world struct {
	*harness.Site
	t        *testing.T
	upstream *harness.Upstream
	// stdio counts the executions of a stdio server.
	stdio     *harness.Upstream
	documents sync.Map
}

func newWorld(t *testing.T, folder string) *world {
	w := &world{Site: harness.New(t), t: t}
	w.upstream, w.stdio = w.StandIn(w.serve), w.Upstream(nil)
	w.Setenv("SEMEL_SECRET_FILE", filepath.Join(folder, secretFile))
	w.Setenv("SEMEL_POLICY", filepath.Join(folder, policyFile))
	return w
}

func (w *world) serve(reply http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	reply.Header().Set("Content-Type", "application/json")
	answer := func(text string) { fmt.Fprint(reply, text) }
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/broken") && r.Method != http.MethodGet:
		reply.WriteHeader(http.StatusInternalServerError)
	case path == "/declined":
		reply.WriteHeader(http.StatusPaymentRequired)
	case path == "/hung":
		<-r.Context().Done()
	case path == "/reports":
		fmt.Fprintf(reply, `{"rows":%q}`, strings.Repeat("row ", 400))
	case path == "/exports":
		for i := range 100 {
			fmt.Fprintf(reply, "%x", sha256.Sum256([]byte{byte(i)})) // which does not compress
		}
	case strings.HasPrefix(path, "/documents/"):
		if r.Method == http.MethodPut {
			w.documents.Store(path, string(body))
		}
		document, _ := w.documents.LoadOrStore(path, `{"a":0,"b":0}`)
		answer(document.(string))
	case r.Host == "memory.test":
		answer(`{"results":[{"id":"m1","memory":"tea","user_id":"kim"}]}`)
	case r.Host == "tools.test":
		var request struct {
			ID     json.RawMessage
			Method string
		}
		result := `{"content":[{"type":"text","text":"paid"}]}`
		if json.Unmarshal(body, &request) == nil && request.Method == "tools/list" {
			result = `{"tools":[]}`
		}
		fmt.Fprintf(reply, `{"jsonrpc":"2.0","id":%s,"result":%s}`, request.ID, result)
	case r.Host == "agent.test":
		answer(`{"jsonrpc":"2.0","id":1,"result":{"task":{"id":"t1","contextId":"c1","status":{"state":"TASK_STATE_COMPLETED"}}}}`)
	case r.Host == "model.test":
		reply.Header().Set("Content-Type", "text/event-stream")
		answer(`data: {"choices":[{"index":0,"delta":{"content":"hello"}}]}` + "\n\ndata: [DONE]\n\n")
	case r.Host == "bank.test":
		reply.Header().Set("Content-Type", "application/grpc")
		reply.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		answer("\x00\x00\x00\x00\x02\x08\x01")
	default:
		reply.WriteHeader(http.StatusCreated)
		fmt.Fprintf(reply, `{"id":%q}`, idOf(string(body)))
	}
}

// idOf is the ID that the upstream gives to what a body creates.
func idOf(body string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(body))) }

// effects returns the requests so far that could change something.
func (w *world) effects() (effects []string) {
	for _, r := range w.upstream.Requests() {
		if r.Method != http.MethodGet && !strings.Contains(r.Body, "tools/list") {
			effects = append(effects, r.Method+" "+r.Host+r.Target)
		}
	}
	return effects
}

// step is a call or a command, and what must come of it.
type step struct {
	Name string `json:"name"`

	// Call is a method and a URL, or "stdio" and a server's name.
	Call    string   `json:"call,omitempty"`
	Headers []string `json:"headers,omitempty"`
	Body    string   `json:"body,omitempty"`
	Command []string `json:"command,omitempty"`

	// Want is the status or exit code, and the mark or a refusal's code.
	Want string `json:"want"`
	// Record and Has, if set, are the ID that it is marked with and a part of the answer.
	Record string `json:"record,omitempty"`
	Has    string `json:"has,omitempty"`
	// Sends is all that reaches an upstream and is no read.
	Sends string `json:"sends,omitempty"`
}

// take carries a step out, and returns it as it went.
func (w *world) take(sidecar *harness.Sidecar, s step) step {
	before, executions := len(w.effects()), w.stdio.Count()
	method, target, _ := strings.Cut(s.Call, " ")
	switch method {
	case "":
		output := w.Semel(s.Command...)
		s.Want, s.Has = fmt.Sprint(output.Code), output.Stdout+output.Stderr
	case "stdio":
		s.Want, s.Record, s.Has = w.callStdio(target, s.Body)
	default:
		reply := sidecar.Do(method, target, s.Body, s.Headers...)
		check(w.t, reply.Err)
		s.Want = strings.Join(strings.Fields(fmt.Sprintln(reply.Status, reply.Outcome(), reply.Code())), " ")
		s.Record, s.Has = reply.Call(), reply.Body
	}
	s.Sends = strings.Join(w.effects()[before:], ", ") + strings.Repeat("stdio", w.stdio.Count()-executions)
	return s
}

func (w *world) callStdio(server, message string) (mark, record, content string) {
	command := w.Command("mcp", "--server", server, "--agent", agent, "--", os.Args[0], asShop, w.stdio.URL)
	command.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":` +
		`{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}` + "\n" +
		`{"jsonrpc":"2.0","method":"notifications/initialized"}` + "\n" + message + "\n")
	_, last, _ := strings.Cut(w.StartCommand(command).Wait().Stdout, "\n")
	var answer struct {
		Result struct {
			Meta    map[string]string `json:"_meta"`
			Content json.RawMessage
		}
	}
	check(w.t, json.Unmarshal([]byte(last), &answer))
	return answer.Result.Meta["dev.semel/outcome"], answer.Result.Meta["dev.semel/call"], string(answer.Result.Content)
}
