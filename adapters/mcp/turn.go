package mcp

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
)

// turn is one message's way through the pipeline, where it is one of many on a
// link or in a batch. The next message waits until the turn is passed: when this
// one has gone to the server, is waiting for an equal call, or is done.
type turn struct {
	id jsonrpc.ID // empty unless the message is a request

	passed    chan struct{}
	once      sync.Once
	withdrawn atomic.Bool

	done chan struct{}
	// failure is a reply that holds no response. It is set before done is closed.
	failure *adapters.Reply
}

type turnKey struct{}

func turnOf(ctx context.Context) *turn {
	t, _ := ctx.Value(turnKey{}).(*turn)
	return t
}

func (t *turn) pass() {
	if t != nil {
		t.once.Do(func() { close(t.passed) })
	}
}

// withdraw says that the client has cancelled the request, and wants no response.
func (t *turn) withdraw() {
	if t != nil {
		t.withdrawn.Store(true)
	}
}

// take sends a message through the pipeline as a request like the given one, and
// returns once the turn is passed. Each message of the reply goes to deliver.
func take(ctx context.Context, pipeline http.Handler, like *http.Request, text []byte, deliver func([]byte)) *turn {
	t := &turn{passed: make(chan struct{}), done: make(chan struct{})}
	if message, err := jsonrpc.Parse(text); err == nil && message.IsRequest() {
		t.id = message.ID
	}
	request := withBody(context.WithValue(ctx, turnKey{}, t), like, text)
	request.Header.Del("Accept-Encoding")
	go func() {
		t.failure = t.run(inProcess{pipeline}, request, deliver)
		close(t.done)
		t.pass()
	}()
	<-t.passed
	return t
}

func (t *turn) run(pipeline http.RoundTripper, request *http.Request, deliver func([]byte)) *adapters.Reply {
	failure := &adapters.Reply{Status: http.StatusBadGateway}
	answered := false
	response, err := pipeline.RoundTrip(request)
	if err == nil {
		defer response.Body.Close()
		failure.Status, failure.Header = response.StatusCode, response.Header
		failure.Body, err = readMessages(response, func(text []byte) bool {
			message, err := jsonrpc.Parse(text)
			if _, batch := jsonrpc.Split(text); err != nil && !batch {
				return true
			}
			final := err != nil || message.IsResponse()
			if answered = answered || final; !final || !t.withdrawn.Load() {
				deliver(text)
			}
			return true
		})
	}
	switch {
	case answered || t.withdrawn.Load():
		return nil
	case err != nil:
		return &adapters.Reply{Status: http.StatusBadGateway, Body: []byte(err.Error())}
	case t.id == "" && failure.Status < http.StatusMultipleChoices:
		return nil
	default:
		return failure
	}
}

// excuse returns the error that tells the client of a turn's failure, or nil.
func (t *turn) excuse() []byte {
	if <-t.done; t.failure == nil || t.id == "" {
		return nil
	}
	return failureMessage(t.id, t.failure)
}
