package mcp

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/budget"
	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
	"github.com/semel-proxy/semel/adapters/internal/wire"
)

// maxUnlabelled bounds the JSON bodies that are looked into for a tool call
// although no header speaks of MCP.
const maxUnlabelled = 64 << 10

// WrapHandler implements [adapters.Wrapper].
func (a *Adapter) WrapHandler(next http.Handler) http.Handler {
	return &handler{adapter: a, next: next}
}

// handler relates a client's messages to each other on their way to the pipeline.
type handler struct {
	adapter *Adapter
	next    http.Handler
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method == http.MethodPost:
		h.servePost(w, r)
	case r.Method == http.MethodGet && r.Header.Get(headerLastEvent) != "" && h.serveResumed(w, r):
	case r.Method == http.MethodDelete && r.Header.Get(headerSession) != "" && h.postponeEnd(w, r):
	default:
		h.next.ServeHTTP(w, r)
	}
}

func (h *handler) servePost(w http.ResponseWriter, r *http.Request) {
	link := h.adapter.links.postedTo(r)
	likely := link != nil || labelled(r.Header) || acceptsBoth(r.Header)
	if !likely && !smallJSON(r) || r.ContentLength > maxMessage || r.Body == nil {
		h.next.ServeHTTP(w, r)
		return
	}
	r = r.WithContext(r.Context())
	lease := budget.From(r.Context())
	text := hold(r, lease, likely)
	switch {
	case lease.Short() != nil && link != nil: // which carries only whole messages
		wire.SendProblem(adapters.NewCaller(w), adapters.OutOfMemory(lease.Short()))
	case lease.Short() != nil && likely:
		h.next.ServeHTTP(w, withGlimpse(r))
	case len(text) == 0:
		h.next.ServeHTTP(w, r)
	case link != nil:
		h.serveLegacyPost(w, r, link, text)
	default:
		h.serveText(w, r, text)
	}
}

// hold returns a request's text, with room for it as a message, or nil if it is none
// or finds none. The request can still be read from its start.
func hold(r *http.Request, lease *budget.Lease, likely bool) (text []byte) {
	text, r.Body = wire.Peek(r.Body, r.ContentLength, maxMessage, lease.Take)
	held := lease.Held()
	text, err := adapters.Limits{Parse: maxMessage, Lease: lease}.Inflate(r.Header, text)
	if err != nil || !likely && !bytes.Contains(text, []byte(`"jsonrpc"`)) || lease.Take(int64(len(text))+jsonrpc.Weigh(text)) != nil {
		lease.Give(lease.Held() - held)
		return nil
	}
	return text
}

func smallJSON(r *http.Request) bool {
	mediaType, _ := adapters.MediaType(r.Header)
	return mediaType == jsonType && r.ContentLength > 0 && r.ContentLength <= maxUnlabelled && r.Header.Get("Expect") == ""
}

// withText returns the handler for a request whose body is known to be this text.
func (h *handler) withText(text []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { h.serveText(w, r, text) }
}

// serveText serves a request whose body is the given text.
func (h *handler) serveText(w http.ResponseWriter, r *http.Request, text []byte) {
	if members, ok := jsonrpc.Split(text); ok && !signed(r.Header) && slices.ContainsFunc(members, needsAttention) {
		h.serveBatch(w, r, members)
		return
	}
	message, err := jsonrpc.Parse(text)
	switch {
	case err != nil || !labelled(r.Header) && !recognise(r.Header, message):
	case message.IsRequest():
		h.serveRequest(w, r, message)
		return
	case message.Method == methodCancelled && h.cancel(r, message):
		w.WriteHeader(http.StatusAccepted)
		return
	case message.IsResponse():
		for _, own := range h.adapter.flights.executing(peerOf(r.URL, r.Header)) {
			own.answered(message)
		}
	}
	h.next.ServeHTTP(w, r)
}

func (h *handler) serveRequest(w http.ResponseWriter, r *http.Request, message *jsonrpc.Message) {
	if response := h.adapter.tasks.answer(message); response != nil {
		new(outlet).send(adapters.NewCaller(w), nil, "", response)
		return
	}

	from := peerOf(r.URL, r.Header)
	ctx, hangUp := context.WithCancel(r.Context())
	own := &flight{id: message.ID, credentials: credentialsOf(r.Header), hangUp: hangUp, turn: turnOf(ctx)}
	h.adapter.flights.add(from, own)
	defer h.land(r.Context(), from, own)

	inner := r.WithContext(adapters.WithTrace(context.WithValue(ctx, flightKey{}, own), own))
	if message.Method == methodCall {
		server := newClient(inProcess{h.next}, r.URL, r.Host, r.Header, revisionOf(r.Header, message.Params))
		h.adapter.catalog.learn(ctx, server, jsonrpc.GetString(message.Params, "name"))
		inner.Header = r.Header.Clone()
		if budget.From(ctx).Work(adapters.Copies*int64(len(message.Params)), func() { setOutline(inner.Header, message) }) != nil {
			setGlimpse(inner.Header, message.ID, jsonrpc.GetString(message.Params, "name"))
		}
	}
	defer func() {
		// The pipeline cuts off a waiting caller that has hung up. One that has only
		// cancelled still listens, and may take that for the end of its session.
		if state := own.state(); !state.cancelled || state.sent {
			return
		}
		if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // a panic's value is not wrapped
			failure := &jsonrpc.Error{Code: codeCancelled, Message: "the request was cancelled"}
			new(outlet).send(adapters.NewCaller(w), nil, "", jsonrpc.Message{ID: message.ID, Error: failure}.Encode())
		} else if cause != nil {
			panic(cause)
		}
	}()
	h.next.ServeHTTP(w, inner)
}

// codeCancelled is outside the range of codes that JSON-RPC and MCP reserve.
const codeCancelled = 499

// land ends a flight. Its backlog stays a while if the caller may come for it.
func (h *handler) land(caller context.Context, from peer, own *flight) {
	own.hangUp()
	own.update(func(s *flightState) { s.over = true })
	if state := own.state(); len(state.backlog.events) > 0 && (state.resumed || caller.Err() != nil) {
		time.AfterFunc(backlogLife, func() { h.adapter.flights.remove(from, own) })
		return
	}
	h.adapter.flights.remove(from, own)
}

// cancel reports whether a cancellation is about a guarded call, and so must be
// kept from the server: stopped halfway, the call would have no known outcome.
func (h *handler) cancel(r *http.Request, notification *jsonrpc.Message) bool {
	key := jsonrpc.ID(jsonrpc.Get(notification.Params, "requestId")).Key()
	named := h.adapter.flights.of(peerOf(r.URL, r.Header), func(f *flight) bool {
		return !f.state().over && f.id.Key() == key
	})
	// Without a session, clients that share credentials may share ids too. A
	// stateless one has closed its stream anyway, which is hanging up.
	session := r.Header.Get(headerSession)
	certain := session != "" || len(named) == 1 && revisionOf(r.Header, notification.Params) < stateless

	kept := false
	for _, own := range named {
		guarded := own.isGuarded(r.Context())
		kept = kept || guarded
		// On a link, nothing else ends the wait for a response that will not come.
		if certain && (guarded || isLinkName(session)) {
			own.update(func(s *flightState) { s.cancelled = true })
			own.turn.withdraw()
			own.hangUp()
		}
	}
	return kept
}

// postponeEnd holds back the end of a session until its guarded calls have been
// answered, and reports whether it did. Servers abandon what a session is doing.
func (h *handler) postponeEnd(w http.ResponseWriter, r *http.Request) bool {
	credentials := credentialsOf(r.Header)
	running := h.adapter.flights.of(peerOf(r.URL, r.Header), func(f *flight) bool {
		return f.state().executing() && f.credentials == credentials
	})
	if len(running) == 0 {
		return false
	}
	request := withBody(context.WithoutCancel(r.Context()), r, nil)
	go func() {
		for _, own := range running {
			own.hangUp()
			own.watched.await(request.Context(), func(s *flightState) bool { return s.over || len(s.questions) > 0 })
		}
		ctx, cancel := context.WithTimeout(request.Context(), farewellTimeout)
		defer cancel()
		if response, err := (inProcess{h.next}).RoundTrip(request.WithContext(ctx)); err == nil {
			_ = response.Body.Close()
		}
	}()
	w.WriteHeader(http.StatusNoContent)
	return true
}
