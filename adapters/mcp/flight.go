package mcp

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
)

// turnPatience is how long a guarded call may keep later messages behind it.
const turnPatience = 2 * time.Second

// flight is a client's request while it is in the pipeline. Later messages refer
// to it: a cancellation, an answer to the server's question, a resumed stream.
// Methods that only tell it something do nothing on a nil flight.
type flight struct {
	id          jsonrpc.ID
	credentials string
	hangUp      context.CancelFunc
	turn        *turn // nil if the request is the whole of an HTTP exchange
	watched     watched[flightState]
}

type flightState struct {
	guarded, sent, over bool
	cancelled           bool
	resumed             bool     // the server's stream was resumed
	questions           []string // the keys of the server's requests that are unanswered
	declined            bool
	backlog             backlog
}

type flightKey struct{}

func flightOf(request *http.Request) *flight {
	if request == nil {
		return nil
	}
	own, _ := request.Context().Value(flightKey{}).(*flight)
	return own
}

func (f *flight) update(change func(*flightState)) {
	if f != nil {
		f.watched.with(change)
	}
}

func (f *flight) state() flightState {
	if f == nil {
		return flightState{}
	}
	return f.watched.get()
}

// Guarded implements [adapters.Trace].
func (f *flight) Guarded() {
	f.update(func(s *flightState) { s.guarded = true })
	if f.turn != nil {
		time.AfterFunc(turnPatience, f.turn.pass)
	}
}

// Waiting implements [adapters.Trace].
func (f *flight) Waiting() { f.turn.pass() }

// leave says that the request has gone to the server.
func (f *flight) leave() {
	if f != nil {
		f.update(func(s *flightState) { s.sent = true })
		f.turn.pass()
	}
}

// notice takes note of a question that the server asks about this request.
func (f *flight) notice(message *jsonrpc.Message) {
	if message.IsRequest() {
		f.update(func(s *flightState) { s.questions = append(s.questions, message.ID.Key()) })
	}
}

// answered takes note of the client's response to some question.
func (f *flight) answered(response *jsonrpc.Message) {
	f.update(func(s *flightState) {
		if i := slices.Index(s.questions, response.ID.Key()); i >= 0 {
			s.questions = slices.Delete(s.questions, i, i+1)
			s.declined = s.declined || declines(response.Result)
		}
	})
}

// isGuarded waits until the pipeline has made up its mind.
func (f *flight) isGuarded(ctx context.Context) bool {
	f.watched.await(ctx, func(s *flightState) bool { return s.guarded || s.sent || s.over })
	return f.state().guarded
}

// executing reports whether the server is at work on a guarded call.
func (s flightState) executing() bool { return s.guarded && s.sent && !s.over }

// flights finds requests by who sent them. The zero value is ready for use.
type flights struct {
	mu     sync.Mutex
	byPeer map[peer]map[*flight]bool
}

func (fs *flights) add(from peer, f *flight) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.byPeer == nil {
		fs.byPeer = map[peer]map[*flight]bool{}
	}
	if fs.byPeer[from] == nil {
		fs.byPeer[from] = map[*flight]bool{}
	}
	fs.byPeer[from][f] = true
}

func (fs *flights) remove(from peer, f *flight) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if delete(fs.byPeer[from], f); len(fs.byPeer[from]) == 0 {
		delete(fs.byPeer, from)
	}
}

// of returns a peer's flights for which the condition holds.
func (fs *flights) of(from peer, condition func(*flight) bool) []*flight {
	fs.mu.Lock()
	all := slices.Collect(maps.Keys(fs.byPeer[from]))
	fs.mu.Unlock()
	return slices.DeleteFunc(all, func(f *flight) bool { return !condition(f) })
}

func (fs *flights) executing(from peer) []*flight {
	return fs.of(from, func(f *flight) bool { return f.state().executing() })
}
