package adapters

import (
	"context"
	"net/http"
	"strconv"
)

// Caller is the agent that waits for a guarded call's reply. Writing to it
// never fails, because a reply is read to its end whether or not anyone still
// listens. It belongs to one goroutine.
type Caller struct {
	// Whole says that a rule must see the result before any of it leaves.
	Whole bool
	// Preliminary is set by a codec whose reply has started with nothing of the
	// result, so that the result of another send could still follow.
	Preliminary bool

	writer  http.ResponseWriter
	started bool
	lost    bool
	aborted bool
	waiting context.Context // ends when the caller gives up; nil if that is not known
	missed  bool
}

// NewCaller returns the caller behind w. With a nil w, nobody is listening.
func NewCaller(w http.ResponseWriter) *Caller {
	return &Caller{writer: w, lost: w == nil}
}

// WaitsUntil says when the caller gives up. It is still written to after that.
func (c *Caller) WaitsUntil(ctx context.Context) { c.waiting = ctx }

// Mark sets the headers that say how the call was answered. They take the
// place of any that the upstream sets, since it may have a sidecar too.
func (c *Caller) Mark(mark Mark, call string) {
	if c.writer == nil || c.started {
		return
	}
	header := c.writer.Header()
	header.Set("Semel-Outcome", string(mark))
	header.Del("Semel-Call")
	header.Del("Idempotent-Replayed")
	if call != "" {
		header.Set("Semel-Call", call)
	}
	if mark == Replayed {
		header.Set("Idempotent-Replayed", "true")
	}
}

// Start sends the status and headers of a reply that follows in parts.
func (c *Caller) Start(status int, header http.Header) {
	c.writeHead(status, header, -1)
	c.flush()
}

// Write sends one part at once.
func (c *Caller) Write(part []byte) (int, error) {
	if !c.lost && len(part) > 0 {
		c.noteAbsence()
		_, err := c.writer.Write(part)
		c.lost = err != nil
		c.flush()
	}
	return len(part), nil
}

// SetTrailer sets the trailers of a reply that was sent in parts.
func (c *Caller) SetTrailer(trailer http.Header) {
	if c.lost {
		return
	}
	for name, values := range trailer {
		c.writer.Header()[http.TrailerPrefix+name] = values
	}
}

// Send sends a whole reply.
func (c *Caller) Send(reply *Reply) {
	length := len(reply.Body)
	if length == 0 || len(reply.Trailer) > 0 {
		length = -1 // net/http knows best what an empty reply may say, and trailers need chunks
	}
	c.writeHead(reply.Status, reply.Header, length)
	if len(reply.Trailer) > 0 {
		c.flush()
	}
	_, _ = c.Write(reply.Body)
	c.SetTrailer(reply.Trailer)
}

// Abort says that a reply which has started cannot be completed. The pipeline
// then cuts the connection, so that a part is never taken for the whole.
func (c *Caller) Abort() { c.aborted = true }

// Started reports whether the status has been sent.
func (c *Caller) Started() bool { return c.started }

// Aborted reports whether [Caller.Abort] was called.
func (c *Caller) Aborted() bool { return c.aborted }

// Lost reports whether something could not be written.
func (c *Caller) Lost() bool { return c.lost }

// Missed reports whether something was lost, or written after the caller gave up.
func (c *Caller) Missed() bool { return c.lost || c.missed }

func (c *Caller) noteAbsence() { c.missed = c.missed || c.waiting != nil && c.waiting.Err() != nil }

func (c *Caller) writeHead(status int, header http.Header, length int) {
	c.started = true
	c.noteAbsence()
	if c.lost {
		return
	}
	out := c.writer.Header()
	for name, values := range header {
		if _, marked := out[name]; !marked {
			out[name] = values
		}
	}
	if _, labelled := out["Content-Type"]; !labelled {
		out["Content-Type"] = nil // or net/http would guess one
	}
	if length >= 0 {
		out.Set("Content-Length", strconv.Itoa(length))
	}
	c.writer.WriteHeader(status)
}

func (c *Caller) flush() {
	if !c.lost {
		c.lost = http.NewResponseController(c.writer).Flush() != nil
	}
}
