package adapters

import (
	"encoding/json"
	"net/http"
)

// Outcome is what a reply says about a call's effect.
type Outcome string

// The outcomes of a call.
const (
	// Succeeded means that the effect happened.
	Succeeded Outcome = "succeeded"
	// Failed is evidence that it did not, or not yet: a round that only asks
	// the caller for more input counts as failed, so that the next one is sent.
	Failed Outcome = "failed"
	// Unknown means that it may have.
	Unknown Outcome = "unknown"
	// Pending means that the upstream has taken the work on, and that a later
	// reply will tell. See [Progress].
	Pending Outcome = "pending"
)

// Result is the one shape that results of every protocol have.
type Result struct {
	OK     bool            `json:"ok"`
	Status int             `json:"status"`
	Data   json.RawMessage `json:"data,omitempty"` // the JSON body, structured content or data parts
	Text   string          `json:"text,omitempty"`
	Error  string          `json:"error,omitempty"`
}

// Reply is an upstream's answer in its own protocol's terms. It is stored, so
// what an adapter puts in Body is a format that it must go on reading.
type Reply struct {
	Protocol string
	Status   int
	Header   http.Header // without hop-by-hop headers
	Body     []byte      // without a content coding, unless Header names one
	Trailer  http.Header
}

// Response is all that is kept of an answer.
type Response struct {
	Result Result
	// Reply is nil if the result did not come over the wire.
	Reply *Reply
	// Partial says that the body was too large to keep, or has been dropped
	// since. Such a response cannot be replayed.
	Partial bool
	// Echoes are secrets of the request that the result repeats.
	Echoes []string
}

// Answer is an upstream's reply, read as far as its outcome.
type Answer struct {
	Response
	Outcome Outcome
	// Ref is the upstream's name for work that goes on, if there is any.
	Ref string
	// Relayed says that the caller has been sent all of a stream but its end,
	// which one that has seen a last event need not wait for.
	Relayed bool
	// Finish gives the caller all that [Codec.Read] held back. It may go on
	// reading the upstream's reply.
	Finish func(Delivery)
}

// Progress is news of an earlier call, seen in a later reply.
type Progress struct {
	Response
	Ref     string // as in that call's [Answer]
	Outcome Outcome
}

// Mark says how a guarded call was answered.
type Mark string

// The values of the Semel-Outcome header.
const (
	Executed Mark = "executed"
	Replayed Mark = "replayed"
	Merged   Mark = "merged"
	Refused  Mark = "refused"
)

// Delivery says how a result is to be given to its caller. The headers that
// carry the marks are set already: a protocol that also carries them in its
// messages takes them from here.
type Delivery struct {
	Mark     Mark   // empty for a call that is only inspected
	Call     string // the record's ID
	Envelope bool   // give the caller the [Result] itself
	Notice   string // words for a model, to follow a tool's result
	Report   func(Progress)
}
