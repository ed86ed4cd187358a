//go:build bench

package e2e

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"reflect"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

var toolCallFile = flag.String("tool-calls", "", "JSON lines of recorded tool calls, for BenchmarkRecordedToolCalls")

// recordedCall is one line of that file.
type recordedCall struct {
	Task, Trial int
	Tool        string
	Arguments   string // JSON, as the model wrote it
	Error       bool   // the tool refused
}

func (c recordedCall) equals(other recordedCall) bool {
	var a, b any
	_, _ = json.Unmarshal([]byte(c.Arguments), &a), json.Unmarshal([]byte(other.Arguments), &b)
	return c.Task == other.Task && c.Tool == other.Tool && reflect.DeepEqual(a, b)
}

// BenchmarkRecordedToolCalls replays a model's tool calls through a sidecar as
// MCP calls. It fails on a missed duplicate or a false merge, and reports counts.
func BenchmarkRecordedToolCalls(b *testing.B) {
	text, err := os.ReadFile(*toolCallFile)
	if err != nil {
		b.Skipf("this measures a file of your own; name it with -tool-calls (%v)", err)
	}
	var calls []recordedCall
	for decoder := json.NewDecoder(bytes.NewReader(text)); decoder.More(); {
		var call recordedCall
		if err := decoder.Decode(&call); err != nil {
			b.Fatalf("call %d: %v", len(calls)+1, err)
		}
		calls = append(calls, call)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(calls)), "calls")
	joinAcrossTrials(b, calls)
	replayEachTrial(b, calls, "", "swallowed-without-undoing")
	const undoing = ", undone_by: {route: cancel, when: {$.body.reservation_id: $.result.reservation_id}}"
	if swallowed := replayEachTrial(b, calls, undoing, "swallowed-with-undoing"); swallowed > 0 {
		b.Errorf("%d calls that their trials needed were not sent", swallowed)
	}
}

// toolServer starts a sidecar and a server whose tools answer with *result.
func toolServer(b *testing.B, bookKeys string, result *string) (*harness.Upstream, func(recordedCall, string) harness.Reply) {
	site := harness.New(b)
	site.Policy(`
routes:
  - {name: book, match: {name: book_reservation}` + bookKeys + `}
  - {name: cancel, match: {name: cancel_reservation}}
  - {name: other, match: {protocol: mcp}}
`)
	answers := make(chan string, 1)
	server := site.Upstream(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); !bytes.Contains(body, []byte("tools/call")) {
			http.NotFound(w, r)
			return
		}
		replyWith(200, `{"jsonrpc":"2.0","id":1,"result":`+<-answers+`}`)(w, r)
	})
	sidecar := site.Sidecar()
	return server, func(call recordedCall, task string) harness.Reply {
		answers <- *result
		reply := sidecar.Post(server.URL+"/mcp",
			fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, call.Tool, call.Arguments),
			"Semel-Task: "+task, "Mcp-Protocol-Version: 2025-11-25", "Accept: application/json, text/event-stream")
		if len(answers) > 0 {
			<-answers
		}
		if reply.Status != http.StatusOK || reply.Call() == "" {
			b.Fatalf("%+v: got %+v", call, reply)
		}
		return reply
	}
}

// joinAcrossTrials takes the trials of a task for agents that share it, at a
// server that refuses nothing. Two calls are joined if one record answers both.
func joinAcrossTrials(b *testing.B, calls []recordedCall) {
	server, send := toolServer(b, "", new(`{"content":[]}`))
	records := make([]string, len(calls))
	var equal, respelled, unequal, distinct float64
	for i, call := range calls {
		records[i] = send(call, fmt.Sprint(call.Task)).Call()
		first := true
		for j, earlier := range calls[:i] {
			same := call.equals(earlier)
			if joined := records[i] == records[j]; joined != same {
				b.Errorf("joined is %v for\n%+v\n%+v", joined, earlier, call)
			}
			switch {
			case same && call.Arguments != earlier.Arguments:
				equal, respelled, first = equal+1, respelled+1, false
			case same:
				equal, first = equal+1, false
			case call.Task == earlier.Task && call.Tool == earlier.Tool:
				unequal++
			}
		}
		if first {
			distinct++
		}
	}
	if sent := countHolding(server, "tools/call"); sent != int(distinct) {
		b.Errorf("the server got %d calls, want %v", sent, distinct)
	}
	b.ReportMetric(distinct, "executions")
	b.ReportMetric(equal, "equal-pairs")
	b.ReportMetric(respelled, "equal-pairs-in-other-bytes")
	b.ReportMetric(unequal, "unequal-pairs")
}

// replayEachTrial runs each trial as a task of its own, with its recorded errors.
// The model meant every call, so any that is not sent counts as swallowed.
func replayEachTrial(b *testing.B, calls []recordedCall, bookKeys, metric string) int {
	var result string
	server, send := toolServer(b, bookKeys, &result)
	for i, call := range calls {
		// The file has no results. A booking is given the ID that its trial cancels next.
		var next struct {
			ID string `json:"reservation_id"`
		}
		for _, later := range calls[i+1:] {
			if later.Task == call.Task && later.Trial == call.Trial && later.Tool == "cancel_reservation" && next.ID == "" {
				_ = json.Unmarshal([]byte(later.Arguments), &next)
			}
		}
		result = fmt.Sprintf(`{"content":[],"structuredContent":{"reservation_id":%q},"isError":%v}`, next.ID, call.Error)
		send(call, fmt.Sprint(call.Task, "/", call.Trial))
	}
	swallowed := len(calls) - countHolding(server, "tools/call")
	b.ReportMetric(float64(swallowed), metric)
	return swallowed
}
