package wire

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/semel-proxy/semel/adapters"
)

// Codec answers a caller in plain HTTP. A protocol that is little more than
// that embeds it and adds Edit.
type Codec struct {
	Call *adapters.Call
}

// Read implements [adapters.Codec].
func (c Codec) Read(response *http.Response, caller *adapters.Caller) (*adapters.Answer, error) {
	return Read(c.Call.Protocol, response, caller, c.Call.Request.Limits)
}

// WithData implements [adapters.Codec].
func (Codec) WithData(response adapters.Response, data json.RawMessage) (adapters.Response, error) {
	response.Result.Data, response.Result.Text = data, ""
	if response.Reply != nil {
		reply := *response.Reply
		reply.Header, reply.Body = reply.Header.Clone(), data
		adapters.DropBodyHeaders(reply.Header)
		reply.Header.Del("Etag")
		response.Reply = &reply
	}
	return response, nil
}

// Replay implements [adapters.Codec].
func (c Codec) Replay(caller *adapters.Caller, response adapters.Response, delivery adapters.Delivery) bool {
	if response.Partial {
		return false
	}
	reply := response.Reply
	if reply == nil || reply.Protocol != c.Call.Protocol {
		reply = replyOf(response.Result)
	}
	if delivery.Envelope {
		SendJSON(caller, statusWithBody(reply.Status), reply.Header.Clone(), "application/json", response.Result)
		return true
	}
	if !accepts(c.Call.Request.Header, reply.Header.Get("Content-Encoding")) {
		return false
	}
	caller.Send(reply)
	return true
}

// Refuse implements [adapters.Codec].
func (Codec) Refuse(caller *adapters.Caller, refusal *adapters.Refusal) {
	SendProblem(caller, refusal)
}

// replyOf makes an HTTP reply of a result that came some other way.
func replyOf(result adapters.Result) *adapters.Reply {
	reply := &adapters.Reply{Status: cmp.Or(result.Status, http.StatusOK), Header: http.Header{}}
	switch {
	case len(result.Data) > 0:
		reply.Header.Set("Content-Type", "application/json")
		reply.Body = result.Data
	case result.Text != "":
		reply.Header.Set("Content-Type", "text/plain; charset=utf-8")
		reply.Body = []byte(result.Text)
	}
	return reply
}

func statusWithBody(status int) int {
	if status == http.StatusNoContent || status == http.StatusResetContent {
		return http.StatusOK
	}
	return status
}

// accepts reports whether a caller named a content coding as acceptable.
func accepts(request http.Header, coding string) bool {
	if coding == "" {
		return true
	}
	for offer := range strings.SplitSeq(strings.Join(request["Accept-Encoding"], ","), ",") {
		name, weight, weighted := strings.Cut(offer, ";")
		if strings.EqualFold(strings.TrimSpace(name), coding) {
			return !weighted || strings.ContainsAny(weight, "123456789")
		}
	}
	return false
}
