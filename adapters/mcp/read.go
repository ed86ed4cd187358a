package mcp

import (
	"cmp"
	"errors"
	"io"
	"net/http"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
	"github.com/semel-proxy/semel/adapters/internal/sse"
	"github.com/semel-proxy/semel/adapters/internal/wire"
	"github.com/semel-proxy/semel/adapters/jsondoc"
)

// Read implements [adapters.Codec].
func (c *codec) Read(response *http.Response, caller *adapters.Caller) (*adapters.Answer, error) {
	// A call that is only observed is read after its caller has had the stream,
	// which is then the caller's to resume.
	observed := false
	if own := flightOf(response.Request); own != nil && own.id == c.message.ID {
		if observed = !own.state().guarded && caller.Lost(); !observed {
			c.outlet.flight = own
		}
	}
	c.outlet.unfinished = false
	if isStream(response) && c.message.IsRequest() {
		return c.readStream(response, caller, c.revision < stateless && !observed)
	}
	return c.readWhole(response, caller)
}

func (c *codec) readWhole(response *http.Response, caller *adapters.Caller) (*adapters.Answer, error) {
	// After an earlier attempt's stream, the caller can only be sent events.
	streaming, receiver := c.outlet.streaming && caller.Started(), caller
	if streaming {
		receiver = adapters.NewCaller(nil)
	}
	plain, err := wire.Read(protocol, response, receiver, c.call.Request.Limits)
	if err != nil || !c.message.IsRequest() {
		return plain, err
	}

	message, err := jsonrpc.Parse(plain.Reply.Body)
	if err == nil && message.IsResponse() && response.StatusCode == http.StatusOK && !receiver.Started() {
		answer := c.answer(message)
		answer.Finish = func(delivery adapters.Delivery) {
			switch text := c.final(message, answer, delivery); {
			case text != nil:
				c.outlet.send(caller, response.Header, "", text)
			case streaming:
				c.outlet.send(caller, nil, "", plain.Reply.Body)
			default:
				plain.Finish(delivery)
			}
		}
		return answer, nil
	}

	// What is left goes back as it came, since a client acts on the status: it
	// logs in after a 401, and starts a new session after a 404.
	switch {
	case err == nil && message.Error != nil:
		plain.Result = errorResult(message.Error, response.StatusCode)
		if plain.Outcome == adapters.Succeeded || outcomeOfError(message.Error) == adapters.Failed {
			plain.Outcome = outcomeOfError(message.Error)
		}
	case response.StatusCode/100 == 3:
		plain.Outcome, plain.Result.OK = adapters.Failed, false
	case plain.Outcome == adapters.Succeeded && !plain.Partial:
		plain.Outcome = adapters.Unknown
		plain.Result.OK, plain.Result.Error = false, "the reply holds no MCP response"
	}
	if streaming {
		plain.Finish = func(adapters.Delivery) { c.outlet.send(caller, nil, "", failureMessage(c.message.ID, plain.Reply)) }
	}
	return plain, nil
}

// readStream relays events until the response, which it holds back. They flow
// even if the caller is to get the result whole, because the server may be
// waiting for the answer to one of them.
func (c *codec) readStream(response *http.Response, caller *adapters.Caller, resumable bool) (*adapters.Answer, error) {
	events, err := openEvents(response, c.call.Request.Limits, resumable)
	if err != nil {
		return nil, err
	}
	defer events.finish()
	c.outlet.start(caller, response.Header)

	var large oversize
	for {
		event, err := events.next()
		if errors.Is(err, io.EOF) && len(event.Raw) == 0 && large.ended() {
			return large.answer(c.outlet, caller), nil
		}
		if err != nil && large.held.Oversize {
			caller.Abort() // nothing can follow half an event
			return nil, err
		}
		if err != nil {
			if err = events.resume(err); err != nil {
				return nil, err
			}
			c.outlet.flight.update(func(s *flightState) { s.resumed = true })
			continue
		}
		if large.take(event, c.outlet, caller) {
			continue
		}
		if message, err := jsonrpc.Parse(event.Data); err == nil && carriesMessage(event) {
			if message.Answers(c.message.ID) || message.Error != nil && cmp.Or(message.ID, jsonrpc.Null) == jsonrpc.Null {
				return c.streamedAnswer(message, event, caller), nil
			}
			c.adapter.catalog.notice(peerOf(c.call.Request.URL, c.call.Request.Header), message)
			c.outlet.flight.notice(message)
		}
		c.outlet.relay(caller, event)
	}
}

func (c *codec) streamedAnswer(message *jsonrpc.Message, event sse.Event, caller *adapters.Caller) *adapters.Answer {
	answer := c.answer(message)
	answer.Finish = func(delivery adapters.Delivery) {
		if text := c.final(message, answer, delivery); text != nil {
			c.outlet.send(caller, nil, event.ID, text)
		} else {
			c.outlet.relay(caller, event)
		}
	}
	return answer
}

// answer says what a response means for the call. It has no Finish.
func (c *codec) answer(message *jsonrpc.Message) *adapters.Answer {
	interim := func(outcome adapters.Outcome, result adapters.Result) *adapters.Answer {
		result.Status, c.outlet.unfinished = http.StatusOK, true
		return &adapters.Answer{Outcome: outcome, Response: adapters.Response{Result: result}}
	}
	answers := c.adapter.rounds.answersIn(c.message.Params)
	result := jsonrpc.Members(message.Result)
	if jsonrpc.GetString(result["resultType"]) == "input_required" {
		c.adapter.rounds.remember(result["requestState"], answers)
		return interim(adapters.Failed, adapters.Result{Error: "the server asked for more input"})
	}
	if task := handleIn(result); task != "" {
		answer := interim(adapters.Pending, adapters.Result{})
		answer.Ref = c.taskRef(task)
		return answer
	}

	answer := new(adapters.Answer)
	answer.Response, answer.Outcome = c.response(message)
	if data := answer.Result.Data; result["structuredContent"] == nil && len(data) > adapters.Slight {
		// It came as a string, which weighs nothing like its tree.
		_ = c.call.Request.Limits.Lease.Wait(min(jsondoc.Weigh(data), jsondoc.MaxTree(len(data)))) // it never fails
	}
	if answer.Reply != nil {
		answer.Reply.Header.Set(storedTool, c.toolName())
		if answers.digest != "" {
			answer.Reply.Header.Set(storedAnswers, answers.digest)
		}
	}
	// "Not sent, as you wished" must not answer the call that is then approved.
	if answer.Outcome == adapters.Succeeded && (answers.declined || c.outlet.flight.state().declined) {
		answer.Outcome = adapters.Failed
		answer.Result.Error = "the user declined a question of the server's"
	}
	return answer
}

// final returns a response as its first caller gets it, or nil for "as it came".
func (c *codec) final(message *jsonrpc.Message, answer *adapters.Answer, delivery adapters.Delivery) []byte {
	result := message.Result
	if delivery.Envelope && !c.outlet.unfinished && c.message.Method == methodCall {
		result = c.envelope(answer.Result, jsonrpc.Get(result, "structuredContent"))
	} else if delivery.Mark == "" || jsonrpc.Members(result) == nil {
		return nil
	}
	return jsonrpc.Message{ID: c.message.ID, Result: withMarks(result, delivery.Mark, delivery.Call, "")}.Encode()
}

// oversize passes on an event that is past the parse limit, all but its last
// piece. If the stream ends there, that event was the response.
type oversize struct{ held sse.Event }

// take reports whether the event was a piece of an oversize one.
func (o *oversize) take(event sse.Event, out *outlet, caller *adapters.Caller) bool {
	if o.held.Oversize && (event.Oversize || len(event.Data) > 0) {
		if !caller.Whole {
			out.relay(caller, o.held)
		}
		o.held = sse.Event{}
	}
	if event.Oversize {
		o.held, caller.Preliminary = event, false
	}
	return o.held.Oversize
}

func (o *oversize) ended() bool { return o.held.Oversize && !o.held.More }

func (o *oversize) answer(out *outlet, caller *adapters.Caller) *adapters.Answer {
	return &adapters.Answer{
		Outcome:  adapters.Succeeded,
		Response: adapters.Response{Result: adapters.Result{OK: true, Status: http.StatusOK}, Partial: true},
		Finish: func(adapters.Delivery) {
			if caller.Whole {
				caller.Abort()
			} else {
				out.relay(caller, o.held)
			}
		},
	}
}
