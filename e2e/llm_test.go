package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

const (
	llmPrompt = `{"model":"big-1","stream":true,"messages":[{"role":"user","content":"hi"}]}`
	llmChunk  = `data: {"choices":[{"index":0,"delta":{"content":"answer %d"}}]}` + "\n\n"
	llmDone   = "data: [DONE]\n\n"
)

// llmModel streams one chunk at once, and its ending when the gate is open.
func llmModel(gate *harness.Gate, ending string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, llmChunk, harness.Number(r))
		w.(http.Flusher).Flush()
		gate.Wait()
		fmt.Fprint(w, ending)
	}
}

// openCompletion returns a stream whose first chunk has arrived.
func openCompletion(t *testing.T, sidecar *harness.Sidecar, target string) io.Reader {
	t.Helper()
	response, err := sidecar.Client().Post(target, "application/json", strings.NewReader(llmPrompt))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { response.Body.Close() })
	stream := bufio.NewReader(response.Body)
	if _, err := stream.Peek(len(llmChunk) - 1); err != nil {
		t.Fatal(err)
	}
	return stream
}

func TestInferenceStreamsThroughButAnSMSIsGuarded(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	model, sms, sidecar := site.Upstream(llmModel(harness.NewGate(t), llmDone)), site.Upstream(nil), site.Sidecar()
	for range 2 {
		openCompletion(t, sidecar, model.URL+"/v1/chat/completions")
		sidecar.Post(sms.URL+"/v1/messages", `{"to":"+15550100","text":"hi"}`)
	}
	model.WantCount(2)
	sms.WantCount(1)
}

func TestADeclaredCompletion(t *testing.T) {
	t.Parallel()
	site, gate := harness.New(t), harness.NewGate(t)
	site.Policy(`routes: [{name: think, match: {protocol: llm, name: "big-*"}}]`)
	sidecar := site.Sidecar()

	t.Run("is paid for once", func(t *testing.T) {
		model := site.Upstream(llmModel(gate, llmDone))
		target, want := model.URL+"/v1/chat/completions", fmt.Sprintf(llmChunk, 1)+llmDone
		first := openCompletion(t, sidecar, target)
		second := sidecar.Go(target, llmPrompt, "X-Stainless-Retry-Count: 1")
		gate.Open()
		if got, err := io.ReadAll(first); string(got) != want {
			t.Errorf("the first caller got %q, %v", got, err)
		}
		if calls := site.Calls(); len(calls) != 1 || calls[0].Status != "succeeded" || calls[0].Result.Text != "answer 1" {
			t.Errorf("once the stream had ended, the ledger had %+v", calls)
		}
		if got := (<-second).Want(t, http.StatusOK, "replayed"); got.Body != want {
			t.Errorf("the duplicate got %q", got.Body)
		}
		sidecar.Post(target, strings.Replace(llmPrompt, "true", "false", 1)).Want(t, http.StatusOK, "executed")
		sidecar.Post(target, strings.Replace(llmPrompt, "big", "small", 1)).Want(t, http.StatusOK, "")
		model.WantCount(3)
	})
	t.Run("that ends in an error is made again", func(t *testing.T) {
		model := site.Upstream(llmModel(gate, `data: {"error":{"message":"busy"}}`+"\n\n"))
		for range 2 {
			sidecar.Post(model.URL+"/v1/chat/completions", llmPrompt).Want(t, http.StatusOK, "executed")
		}
		model.WantCount(2)
	})
	t.Run("that is cut is never replayed", func(t *testing.T) {
		model := site.Upstream(func(w http.ResponseWriter, r *http.Request) {
			llmModel(gate, "")(w, r)
			panic(http.ErrAbortHandler)
		})
		if first := sidecar.Post(model.URL+"/v1/chat/completions", llmPrompt); first.Err == nil {
			t.Errorf("the first caller got %q as if it were whole", first.Body)
		}
		sidecar.Post(model.URL+"/v1/chat/completions", llmPrompt).Want(t, http.StatusConflict, "outcome_unknown")
		model.WantCount(1)
	})
}
