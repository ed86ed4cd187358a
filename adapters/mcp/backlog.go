package mcp

import (
	"net/http"
	"slices"
	"time"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/sse"
)

const (
	maxBacklog = 1 << 20
	// backlogLife is how long a caller has to come back for a finished call.
	backlogLife = time.Minute
)

// backlog is the latest events of a guarded call's stream. A caller that resumes
// the stream is served from it: at the server, it would take the stream away
// from Semel, and the response would never reach the ledger.
type backlog struct {
	events  []sse.Event
	dropped int // how many came before events[0]
	size    int
}

// keep adds an event, once the stream has had one with an id to resume from.
func (f *flight) keep(event sse.Event) {
	f.update(func(s *flightState) {
		b := &s.backlog
		if event.ID == "" && len(b.events) == 0 {
			return
		}
		for b.size > maxBacklog {
			b.events, b.dropped, b.size = b.events[1:], b.dropped+1, b.size-len(b.events[0].Raw)
		}
		b.events, b.size = append(b.events, sse.Event{ID: event.ID, Raw: event.Raw}), b.size+len(event.Raw)
	})
}

// after returns the number of the event that follows the one with this id.
func (b backlog) after(id string) (int, bool) {
	i := slices.IndexFunc(b.events, func(event sse.Event) bool { return event.ID == id })
	return b.dropped + i + 1, i >= 0
}

// serveResumed reports whether the request resumes a stream that Semel is
// reading, in which case it has been served.
func (h *handler) serveResumed(w http.ResponseWriter, r *http.Request) bool {
	id, credentials := r.Header.Get(headerLastEvent), credentialsOf(r.Header)
	found := h.adapter.flights.of(peerOf(r.URL, r.Header), func(f *flight) bool {
		_, has := f.state().backlog.after(id)
		return has && f.credentials == credentials
	})
	if len(found) != 1 {
		return false
	}

	own, caller := found[0], adapters.NewCaller(w)
	next, _ := own.state().backlog.after(id)
	caller.Start(http.StatusOK, http.Header{"Content-Type": {sse.MediaType}, "Cache-Control": {"no-cache"}})
	news := func(s *flightState) bool { return s.over || s.backlog.dropped+len(s.backlog.events) > next }
	for over := false; !over && own.watched.await(r.Context(), news); {
		state := own.state()
		for _, event := range state.backlog.events[max(next-state.backlog.dropped, 0):] {
			_, _ = caller.Write(event.Raw)
		}
		next, over = state.backlog.dropped+len(state.backlog.events), state.over
	}
	return true
}
