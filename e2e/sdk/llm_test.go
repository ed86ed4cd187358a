//go:build sdk

package sdk

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// llmQuestions is three APIs, streamed and not.
const llmQuestions = 6

const mockResponse = `{"id":"r","object":"response","status":"completed","output":[{"id":"i","type":"message",` +
	`"role":"assistant","content":[{"type":"output_text","text":"TEXT","annotations":[]}]}]}`

// mockReplies has each API's unstreamed reply, and then the data of its events.
var mockReplies = map[string][]string{
	"/v1/chat/completions": {
		`{"id":"c","choices":[{"index":0,"finish_reason":"stop","message":{"role":"assistant","content":"TEXT"}}]}`,
		`{"id":"c","choices":[{"index":0,"delta":{"role":"assistant","content":"TEXT"}}]}`,
		`{"id":"c","choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}`,
		`[DONE]`,
	},
	"/v1/responses": {
		mockResponse,
		`{"type":"response.created","response":{"id":"r","object":"response","output":[]}}`,
		`{"type":"response.completed","response":` + mockResponse + `}`,
	},
	"/v1/messages": {
		`{"id":"m","type":"message","role":"assistant","content":[{"type":"text","text":"TEXT"}]}`,
		`{"type":"message_start","message":{"id":"m","type":"message","role":"assistant","content":[],"usage":{}}}`,
		`{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"TEXT"}}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":2}}`,
		`{"type":"message_stop"}`,
	},
}

// mockModel answers its Nth request with the text "answer N".
func mockModel(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	replies, text := mockReplies[r.URL.Path], strings.NewReplacer("TEXT", fmt.Sprint("answer ", harness.Number(r)))
	if !strings.Contains(string(body), `"stream":true`) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = text.WriteString(w, replies[0])
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, data := range replies[1:] {
		var event struct{ Type string }
		if json.Unmarshal([]byte(data), &event) == nil && event.Type != "" {
			fmt.Fprintf(w, "event: %s\n", event.Type)
		}
		fmt.Fprintf(w, "data: %s\n\n", text.Replace(data))
		w.(http.Flusher).Flush()
	}
}

func TestLLMClients(t *testing.T) {
	for name, c := range map[string]struct {
		policy   string
		requests int
		want     func(question int) (first, second string)
	}{
		"pass by default": {"", 2 * llmQuestions, func(n int) (string, string) {
			return fmt.Sprint("answer ", 2*n-1), fmt.Sprint("answer ", 2*n)
		}},
		"pay once on a declared route": {`routes: [{match: {protocol: llm}}]`, llmQuestions, func(n int) (string, string) {
			return fmt.Sprint("answer ", n), fmt.Sprint("answer ", n)
		}},
		"can read a refusal": {`routes: [{name: strict, match: {protocol: llm}, same_by: {user: $.body.user}}]`, 0, func(int) (string, string) {
			return "field_missing: The call was not sent", "field_missing: The call was not sent"
		}},
	} {
		t.Run(name, func(t *testing.T) {
			site := harness.New(t)
			site.Policy(c.policy)
			model := site.Upstream(mockModel)
			answers := printedLists(t, site, "clients/llm_ask.mjs", site.Sidecar("--upstream", model.URL).URL)
			for i := range llmQuestions {
				if first, second := c.want(i + 1); !strings.Contains(answers[i][0], first) || !strings.Contains(answers[i][1], second) {
					t.Errorf("question %d: got %q, want %q and %q", i+1, answers[i], first, second)
				}
			}
			model.WantCount(c.requests)
		})
	}
}
