package mcp

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
	"github.com/semel-proxy/semel/adapters/internal/sse"
)

const maxBatch = 1000

// needsAttention reports whether a batch must be taken apart for this member.
func needsAttention(member json.RawMessage) bool {
	method := jsonrpc.GetString(member, "method")
	return method == methodCall || method == methodCancelled ||
		strings.HasPrefix(method, "tasks/") && jsonrpc.Get(member, "params", "taskId") != nil
}

// serveBatch sends each member as a request of its own.
func (h *handler) serveBatch(w http.ResponseWriter, r *http.Request, members []json.RawMessage) {
	reply := &batchReply{caller: adapters.NewCaller(w), mayStream: acceptsStream(r.Header)}
	if len(members) > maxBatch {
		failure := &jsonrpc.Error{Code: jsonrpc.InvalidRequest, Message: fmt.Sprintf("a batch may have %d members", maxBatch)}
		for _, member := range members {
			if message, err := jsonrpc.Parse(member); err == nil && message.IsRequest() {
				reply.add(jsonrpc.Message{ID: message.ID, Error: failure}.Encode())
			}
		}
		reply.finish()
		return
	}

	// One key for several calls would make the server take them for one.
	like := r.Clone(r.Context())
	like.Header.Del("Idempotency-Key")
	turns := make([]*turn, len(members))
	for i, member := range members {
		turns[i] = take(r.Context(), h.withText(member), like, member, reply.add)
	}
	turnOf(r.Context()).pass()

	excuses := make([][]byte, len(turns))
	for i, t := range turns {
		excuses[i] = t.excuse()
	}
	// A status that all got, such as a 401, is about the batch and not its members.
	if first := turns[0].failure; !reply.caller.Started() && !slices.ContainsFunc(turns, func(t *turn) bool {
		return t.failure == nil || t.failure.Status != first.Status
	}) {
		maps.DeleteFunc(first.Header, func(name string, _ []string) bool { return strings.HasPrefix(name, "Semel-") })
		reply.caller.Send(first)
		return
	}
	for _, excuse := range excuses {
		if excuse != nil {
			reply.add(excuse)
		}
	}
	reply.finish()
}

// batchReply gathers responses into an array. It turns into a stream if the
// server says anything else meanwhile, which may need an answer.
type batchReply struct {
	mayStream bool

	mu        sync.Mutex
	caller    *adapters.Caller
	responses []json.RawMessage
}

func (b *batchReply) add(text []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	response := jsonrpc.Get(text, "method") == nil
	if !response && !b.mayStream {
		return
	}
	if b.responses = append(b.responses, text); response && !b.caller.Started() {
		return
	}
	if !b.caller.Started() {
		b.caller.Start(http.StatusOK, http.Header{"Content-Type": {sse.MediaType}, "Cache-Control": {"no-cache"}})
	}
	for _, message := range b.responses {
		_, _ = b.caller.Write(messageEvent("", message).Raw)
	}
	b.responses = nil
}

func (b *batchReply) finish() {
	switch {
	case b.caller.Started():
	case len(b.responses) == 0:
		b.caller.Send(&adapters.Reply{Status: http.StatusAccepted})
	default:
		new(outlet).send(b.caller, nil, "", jsonrpc.Marshal(b.responses))
	}
}
