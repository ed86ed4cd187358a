package mcp

import (
	"net/http"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/sse"
)

// outlet writes to one caller, in whichever form its reply has begun.
type outlet struct {
	streaming bool
	// unfinished says that the latest response was a question or a task's handle.
	unfinished bool
	flight     *flight // nil for a call of Semel's own
}

// start begins a stream, unless an earlier attempt has.
func (o *outlet) start(caller *adapters.Caller, header http.Header) {
	if !caller.Started() {
		header = header.Clone()
		adapters.DropBodyHeaders(header)
		caller.Start(http.StatusOK, header)
		o.streaming, caller.Preliminary = true, true
	}
}

func (o *outlet) relay(caller *adapters.Caller, event sse.Event) {
	o.flight.keep(event)
	_, _ = caller.Write(event.Raw)
}

// send gives the caller its response: with the header as a whole reply, or with
// the event id at the end of its stream.
func (o *outlet) send(caller *adapters.Caller, header http.Header, eventID string, text []byte) {
	switch {
	case !caller.Started():
		if header = header.Clone(); header == nil {
			header = http.Header{}
		}
		adapters.DropBodyHeaders(header)
		header.Set("Content-Type", jsonType)
		caller.Send(&adapters.Reply{Status: http.StatusOK, Header: header, Body: text})
	case o.streaming:
		o.relay(caller, messageEvent(eventID, text))
	default:
		caller.Abort()
	}
}

func messageEvent(id string, text []byte) sse.Event {
	return sse.Event{ID: id, Raw: sse.Event{Name: "message", ID: id, Data: text}.Encode()}
}
