package grpc

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/wire"
	"github.com/semel-proxy/semel/adapters/jsondoc"
)

// Read holds back only the trailers: a unary client has no result until then.
func (c codec) Read(response *http.Response, caller *adapters.Caller) (*adapters.Answer, error) {
	_, isGRPC := messageEncoding(response.Header)
	switch {
	case response.Header.Get("Grpc-Status") != "":
		return trailersOnly(response, caller), nil
	case !isGRPC || response.StatusCode != http.StatusOK:
		return c.readPlain(response, caller)
	}
	out := &relay{caller: caller, response: response, limit: c.call.Request.Limits.Parse}
	if !caller.Whole {
		out.start()
	}
	return c.readMessage(response, out)
}

// trailersOnly reads a reply whose one block of headers carries the status.
func trailersOnly(response *http.Response, caller *adapters.Caller) *adapters.Answer {
	answer := answerOf(response.Header)
	answer.Reply = &adapters.Reply{Protocol: protocol, Status: response.StatusCode, Header: response.Header}
	reply := answer.Reply
	answer.Finish = func(adapters.Delivery) { caller.Send(reply) }
	return answer
}

// readPlain reads the reply of something that does not speak gRPC, such as a
// load balancer. Its success says nothing about the call.
func (c codec) readPlain(response *http.Response, caller *adapters.Caller) (*adapters.Answer, error) {
	answer, err := wire.Read(protocol, response, caller, c.call.Request.Limits.Parse)
	if err == nil && answer.Outcome == adapters.Succeeded {
		answer.Outcome, answer.Result.OK, answer.Result.Error = adapters.Unknown, false, "the reply is not gRPC"
	}
	return answer, err
}

func (c codec) readMessage(response *http.Response, out *relay) (*adapters.Answer, error) {
	body := &lookahead{source: response.Body}
	n, err := io.CopyN(out, body, prefixSize)
	switch {
	case n == 0 && errors.Is(err, io.EOF):
		return unaryAnswer(response, out), nil
	case err != nil:
		return nil, brokenOff(err)
	}
	if _, err := io.CopyN(out, body, messageSize(out.prefix)); err != nil {
		return nil, brokenOff(err)
	}
	if body.peek(c.adapter.patience) != ended {
		return streamAnswer(body, out), nil
	}
	if !errors.Is(body.err, io.EOF) {
		return nil, body.err
	}
	return unaryAnswer(response, out), nil
}

func brokenOff(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// unaryAnswer keeps the message uncompressed, so that any caller can read it.
func unaryAnswer(response *http.Response, out *relay) *adapters.Answer {
	answer := answerOf(response.Trailer)
	answer.Partial = out.overflowed
	answer.Finish = func(adapters.Delivery) { out.finish() }
	answer.Reply = &adapters.Reply{
		Protocol: protocol, Status: http.StatusOK, Header: response.Header.Clone(), Body: out.kept, Trailer: response.Trailer,
	}
	if message, ok := onlyMessage(out.kept, response.Header, out.limit); ok {
		answer.Reply.Body = frame(message)
		answer.Reply.Header.Del("Grpc-Encoding")
		adapters.DropBodyHeaders(answer.Reply.Header)
		answer.Result.Data, _ = jsondoc.Marshal(documentOf(message)) // a map of strings always marshals
	}
	return answer
}

// streamAnswer counts as failed, so that the next such call gets a stream of
// its own.
func streamAnswer(rest io.Reader, out *relay) *adapters.Answer {
	answer := &adapters.Answer{Outcome: adapters.Failed}
	answer.Result = adapters.Result{Status: http.StatusOK, Error: "the reply is a stream, and only unary calls are guarded"}
	answer.Finish = func(adapters.Delivery) {
		out.start()
		if _, err := io.Copy(wire.WhileListening(out.caller), rest); err != nil {
			out.caller.Abort()
			return
		}
		out.finish()
	}
	return answer
}

// relay keeps a reply's bytes up to a limit, and passes them on once started.
type relay struct {
	caller   *adapters.Caller
	response *http.Response
	limit    int64

	prefix     []byte
	kept       []byte
	overflowed bool
	started    bool
}

func (r *relay) Write(part []byte) (int, error) {
	r.prefix = append(r.prefix, part[:min(len(part), prefixSize-len(r.prefix))]...)
	if !r.overflowed && int64(len(r.kept)+len(part)) > r.limit {
		r.start()
		r.kept, r.overflowed = nil, true
	}
	if !r.overflowed {
		r.kept = append(r.kept, part...)
	}
	if r.started {
		return r.caller.Write(part)
	}
	return len(part), nil
}

func (r *relay) start() {
	if !r.started {
		r.started = true
		r.caller.Start(r.response.StatusCode, r.response.Header)
		_, _ = r.caller.Write(r.kept)
	}
}

func (r *relay) finish() {
	r.start()
	r.caller.SetTrailer(r.response.Trailer)
}

func (codec) WithData(adapters.Response, json.RawMessage) (adapters.Response, error) {
	return adapters.Response{}, errNoFields
}

// Replay has only gRPC replies to give, and no envelope: a generated client
// decodes nothing but its method's own message.
func (c codec) Replay(caller *adapters.Caller, response adapters.Response, _ adapters.Delivery) bool {
	reply := response.Reply
	if response.Partial || reply == nil || reply.Protocol != protocol || caller.Started() {
		return false
	}
	compressed := len(reply.Body) > 0 && reply.Body[0] != 0
	if compressed && !c.accepts(reply.Header.Get("Grpc-Encoding")) {
		return false
	}
	caller.Send(reply)
	return true
}

func (c codec) accepts(coding string) bool {
	offers := strings.Join(c.call.Request.Header["Grpc-Accept-Encoding"], ",")
	return slices.Contains(strings.Split(strings.ReplaceAll(offers, " ", ""), ","), coding)
}
