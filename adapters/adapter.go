// Package adapters is the vocabulary that Semel's protocols share: a [Call] on
// its way out, a [Result] on its way back, and a [Refusal] in place of either.
//
// Each protocol is one folder beneath this one, and wire formats live only
// there. A protocol implements [Adapter], which recognises a request, and
// [Codec], which speaks to that one caller. The rest of Semel deals in one
// HTTP request answered by one HTTP response; a protocol that works otherwise
// implements [Wrapper] to make it look so.
//
// Adapters decide nothing. They report facts, such as a call's name and
// [Trait]s, and the policy draws the conclusions.
package adapters

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
)

// Adapter recognises one protocol. It is safe for concurrent use.
type Adapter interface {
	// Protocol is the name that policies and records use, such as "mcp".
	Protocol() string

	// Decode returns nil if the request is not this protocol's. It leaves the
	// request unchanged, and may see it twice: first [Unread], then [Held].
	Decode(*Request) *Call
}

// Codec speaks the protocol of one call to its upstream and its caller.
type Codec interface {
	// Edit returns a copy of the call with the changes made, or the call
	// itself if none applies to this protocol.
	Edit(Edit) (*Call, error)

	// Read follows an upstream's reply until its outcome is known. It may pass
	// earlier parts on to the caller, but never the final one. An error means
	// that the reply broke off, which leaves the outcome unknown. Read does
	// not close the response's body.
	Read(*http.Response, *Caller) (*Answer, error)

	// WithData returns a response of this protocol with its data replaced.
	WithData(Response, json.RawMessage) (Response, error)

	// Replay answers the caller with a response, which another caller may have
	// obtained in another protocol. If no valid answer can be made of it,
	// Replay writes nothing and returns false.
	Replay(*Caller, Response, Delivery) bool

	// Refuse tells the caller why it gets no result.
	Refuse(*Caller, *Refusal)
}

// Edit is a change that a rule needs. Zero fields change nothing.
type Edit struct {
	Body   any         // replaces [Call.Body]
	Query  url.Values  // replaces the query
	Header http.Header // is laid over the headers
	Key    string      // the idempotency key, for protocols with a place of their own for it
	Task   string      // the global task, for protocols whose calls carry baggage
}

// Wrapper is an [Adapter] whose protocol does not always answer one request
// with one response. Values in a request's context pass from the handler to
// the transport.
type Wrapper interface {
	// WrapHandler stands between callers and the pipeline. Cancelling the
	// context of a request given to next says that its caller has given up.
	WrapHandler(next http.Handler) http.Handler

	// WrapTransport stands between the pipeline and upstreams.
	WrapTransport(next http.RoundTripper) http.RoundTripper
}

// Watcher is a [Codec] that needs to see the reply to an unguarded call.
type Watcher interface {
	// Watch may replace the response's body and headers. A stream must go on
	// flowing as it comes.
	Watch(*http.Response, func(Progress))
}

// Resender is a [Codec] whose calls belong to their caller's connection, so
// that an earlier caller's bytes cannot be sent again as they were.
type Resender interface {
	// Resend returns what first asked for, as this caller would send it.
	Resend(first *Call) (*Call, error)
}

// Composer is an [Adapter] in whose protocol Semel makes calls of its own, to
// read a document again, to verify an effect or to compensate for one.
type Composer interface {
	// Compose returns a call that is ready to send, and a function to call once
	// its reply has been read. It may use the transport for a handshake, but
	// does nothing that has an effect.
	Compose(context.Context, http.RoundTripper, Draft) (call *Call, done func(), err error)
}

// Draft describes a call of Semel's own.
type Draft struct {
	Method string      // the HTTP method, where the protocol leaves a choice
	URL    *url.URL    // absolute
	Name   string      // the tool, where the protocol has tools
	Header http.Header // credentials included
	Body   any         // a jsondoc value, or nil
	Like   *Call       // a live call whose protocol session may be borrowed, or nil
	Limits Limits
}
