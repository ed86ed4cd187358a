package mcp

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
)

const (
	linkPrefix = ownPrefix + "link-"

	abandonedKept = 1024
	// orderPatience is how long a server's messages wait behind a response that
	// is still in the pipeline.
	orderPatience = time.Second
	// closePatience is how long a link's last replies have to reach the client.
	closePatience = 5 * time.Second
)

var errLinkClosed = errors.New("the connection to the MCP server has ended")

// link is a connection on which all that a server says comes down one channel:
// stdio, or HTTP+SSE. To the pipeline it is a Streamable HTTP server at a fixed
// URL, whose session id is the link's name and which answers in plain JSON.
type link struct {
	adapter *Adapter
	name    string
	url     *url.URL
	host    string
	// toServer sends a message. It returns a reply only if that turns it away.
	toServer func(ctx context.Context, header http.Header, text []byte) (*http.Response, error)
	// toClient is safe for concurrent use.
	toClient func(text []byte)
	// left is done once the client has stopped listening.
	left context.Context
	// credentials are those that an HTTP+SSE stream was opened with. A server may
	// check no others, and they still say whose calls these are.
	credentials http.Header

	watched   watched[linkState]
	abandoned *lru.Cache[string, bool] // the keys of requests that nobody waits for any more
}

type linkState struct {
	waiters   map[string]*waiter    // by the key of the request's id
	questions map[string]jsonrpc.ID // the server's requests that are unanswered
	header    http.Header           // of the latest message to the server
	revision  revision
	greeted   bool // the server has accepted the revision
	turns     int  // messages whose reply has yet to be delivered
	deserted  bool // the client has left
	closed    bool // the server has
}

// waiter is a request that waits for its response. The channel is closed if none can come.
type waiter struct {
	flight   *flight
	response chan []byte
}

func (a *Adapter) newLink(left context.Context, target *url.URL, host string) *link {
	l := &link{adapter: a, name: linkPrefix + rand.Text(), url: target, host: host, left: left}
	l.credentials, l.abandoned = http.Header{}, newCache[string, bool](abandonedKept)
	l.watched.value = linkState{waiters: map[string]*waiter{}, questions: map[string]jsonrpc.ID{}}
	return l
}

func (l *link) peer() peer { return peer{server: l.url.String(), client: l.name} }

// RoundTrip sends a message to the server, and waits for its response if it has one.
func (l *link) RoundTrip(request *http.Request) (*http.Response, error) {
	text, err := io.ReadAll(request.Body)
	if _ = request.Body.Close(); err != nil {
		return nil, fmt.Errorf("%w: %w", adapters.ErrUnsent, err)
	}
	message, err := jsonrpc.Parse(text)
	if err != nil {
		message = new(jsonrpc.Message)
	}
	w := &waiter{response: make(chan []byte, 1)}
	if own := flightOf(request); own != nil && own.id == message.ID {
		w.flight = own
	}
	id, open := l.register(request.Header, message, w)
	if !open {
		return nil, fmt.Errorf("%w: %w", adapters.ErrUnsent, errLinkClosed)
	}
	if id != message.ID {
		text = jsonrpc.Set(text, []byte(id), "id")
	}
	defer l.abandon(id, w)

	// The server may ask a question before toServer has returned.
	w.flight.update(func(s *flightState) { s.sent = true })
	if rejection, err := l.toServer(request.Context(), request.Header, text); rejection != nil || err != nil {
		return rejection, err
	}
	if !message.IsRequest() {
		return jsonResponse(request, http.StatusAccepted, nil), nil
	}
	w.flight.leave()

	select {
	case <-request.Context().Done():
		return nil, request.Context().Err()
	case response, ok := <-w.response:
		if !ok {
			return nil, errLinkClosed
		}
		if id != message.ID {
			response = jsonrpc.Set(response, []byte(message.ID), "id")
		}
		l.learnRevision(message, response)
		return jsonResponse(request, http.StatusOK, response), nil
	}
}

// register returns the id under which a message is sent. That is another one if
// the client reuses the id of a call that it has cancelled and that still runs.
func (l *link) register(header http.Header, message *jsonrpc.Message, w *waiter) (id jsonrpc.ID, open bool) {
	id = message.ID
	l.watched.with(func(s *linkState) {
		switch s.header, open = header, !s.closed; {
		case !open:
		case message.IsRequest():
			if s.waiters[id.Key()] != nil {
				id = ownID()
			}
			s.waiters[id.Key()] = w
			l.abandoned.Remove(id.Key())
		case message.IsResponse():
			delete(s.questions, id.Key())
		}
		if message.Method == methodInitialize {
			s.revision = revision(jsonrpc.GetString(message.Params, "protocolVersion"))
		}
	})
	return id, open
}

func (l *link) abandon(id jsonrpc.ID, w *waiter) {
	l.watched.with(func(s *linkState) {
		if key := id.Key(); s.waiters[key] == w {
			delete(s.waiters, key)
			l.abandoned.Add(key, true)
		}
	})
}

// learnRevision notes the revision that client and server have agreed on, which
// no header tells on a link.
func (l *link) learnRevision(request *jsonrpc.Message, response []byte) {
	if request.Method != methodInitialize && l.watched.get().greeted {
		return
	}
	result := jsonrpc.Get(response, "result")
	agreed := jsonrpc.GetString(request.Params, "_meta", metaRevision)
	if request.Method == methodInitialize {
		agreed = jsonrpc.GetString(result, "protocolVersion")
	}
	if result != nil && agreed != "" {
		l.watched.with(func(s *linkState) { s.revision, s.greeted = revision(agreed), true })
	}
}

func jsonResponse(request *http.Request, status int, body []byte) *http.Response {
	return &http.Response{
		StatusCode: status, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Request: request,
		Header: http.Header{"Content-Type": {jsonType}},
		Body:   io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}
}

// receive takes a message from the server, and reports whether it is for the
// client as it stands. If not, the pipeline has it, or nobody wants it.
func (l *link) receive(message *jsonrpc.Message, text []byte) bool {
	key := message.ID.Key()
	var w *waiter
	var deserted bool
	l.watched.with(func(s *linkState) {
		if deserted = s.deserted; message.IsResponse() {
			w = s.waiters[key]
			delete(s.waiters, key)
		} else if message.IsRequest() && !deserted {
			s.questions[key] = message.ID
		}
	})
	switch {
	case w != nil:
		w.response <- text
		awaitDelivery(w.flight)
		return false
	case message.IsResponse():
		return !l.abandoned.Remove(key)
	case message.IsRequest() && deserted:
		go l.dismiss(message.ID)
		return false
	}
	l.adapter.catalog.notice(l.peer(), message)
	// Nothing on a link says which call a question is about, unless there is only one.
	if running := l.adapter.flights.executing(l.peer()); len(running) == 1 {
		running[0].notice(message)
	}
	return true
}

// awaitDelivery keeps the server's messages in order, unless one of them has to
// wait for the ledger.
func awaitDelivery(own *flight) {
	if own != nil && own.turn != nil && !own.state().guarded {
		select {
		case <-own.turn.done:
		case <-time.After(orderPatience):
		}
	}
}

// dismiss answers a question for a client that has left, so that the call which
// asked it comes to an end.
func (l *link) dismiss(id jsonrpc.ID) {
	failure := &jsonrpc.Error{Code: jsonrpc.InternalError, Message: "the client has disconnected"}
	ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	header := standingHeaders(l.watched.get().header)
	header.Set("Content-Type", jsonType)
	if rejection, _ := l.toServer(ctx, header, jsonrpc.Message{ID: id, Error: failure}.Encode()); rejection != nil {
		_ = rejection.Body.Close()
	}
}

// serve takes a message from the client, and returns when the next may follow.
// If by then the message has failed, the caller is left to say so.
func (l *link) serve(ctx context.Context, pipeline http.Handler, header http.Header, text []byte) (failed *turn) {
	request := &http.Request{
		Method: http.MethodPost, URL: l.url, Host: l.host, Header: l.credentials.Clone(), Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
	}
	maps.Copy(request.Header, header)
	request.Header.Set(headerSession, l.name)
	spoken := revision(cmp.Or(header.Get(headerRevision), jsonrpc.GetString(text, "params", "_meta", metaRevision)))
	l.watched.with(func(s *linkState) {
		s.turns++
		if s.revision < stateless {
			spoken = cmp.Or(spoken, s.revision)
		}
	})
	if spoken != "" {
		request.Header.Set(headerRevision, string(spoken))
	}
	// What brought the message is over long before its reply.
	ctx, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	release := context.AfterFunc(l.left, hangUp)
	over := func() {
		release()
		hangUp()
		l.watched.with(func(s *linkState) { s.turns-- })
	}

	t := take(ctx, pipeline, request, text, l.toClient)
	select {
	case <-t.done:
		if over(); t.failure != nil {
			return t
		}
	default:
		go func() {
			defer over()
			if excuse := t.excuse(); excuse != nil {
				l.toClient(excuse)
			}
		}()
	}
	return nil
}

// desert says that the client will send no more, and waits for the guarded calls
// that need the server to stay.
func (l *link) desert(ctx context.Context) {
	var questions map[string]jsonrpc.ID
	l.watched.with(func(s *linkState) { s.deserted, questions, s.questions = true, s.questions, nil })
	for _, id := range questions {
		l.dismiss(id)
	}
	for _, own := range l.adapter.flights.of(l.peer(), func(*flight) bool { return true }) {
		if own.isGuarded(ctx) {
			own.watched.await(ctx, func(s *flightState) bool { return s.over })
		}
	}
}

// close says that the server has gone, and lets the client hear of it.
func (l *link) close() {
	l.watched.with(func(s *linkState) {
		for _, w := range s.waiters {
			close(w.response)
		}
		s.waiters, s.closed = nil, true
	})
	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	l.watched.await(ctx, func(s *linkState) bool { return s.turns == 0 })
	l.adapter.links.remove(l)
}
