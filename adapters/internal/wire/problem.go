package wire

import (
	"maps"
	"net/http"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/jsondoc"
)

// Problem returns a refusal as an RFC 9457 problem document.
func Problem(refusal *adapters.Refusal) map[string]any {
	problem := map[string]any{}
	maps.Copy(problem, refusal.Members)
	problem["type"] = "urn:semel:" + string(refusal.Code)
	problem["title"] = refusal.Title()
	problem["status"] = refusal.Status
	problem["detail"] = refusal.Detail
	problem["code"] = refusal.Code
	if refusal.Call != "" {
		problem["call"] = refusal.Call
	}
	return problem
}

// RetryHeader tells SDKs whether to retry. Stripe's, OpenAI's and Anthropic's
// all retry a 409 unless they are told not to.
func RetryHeader(refusal *adapters.Refusal) http.Header {
	if refusal.Retryable() {
		return http.Header{"Retry-After": {"1"}}
	}
	return http.Header{"X-Should-Retry": {"false"}, "Stripe-Should-Retry": {"false"}}
}

// SendJSON sends a document as a whole reply, or aborts one that has started.
// The header is changed.
func SendJSON(caller *adapters.Caller, status int, header http.Header, mediaType string, document any) {
	body, err := jsondoc.Marshal(document)
	if err != nil || caller.Started() {
		caller.Abort()
		return
	}
	adapters.DropBodyHeaders(header)
	header.Set("Content-Type", mediaType)
	caller.Send(&adapters.Reply{Status: status, Header: header, Body: body})
}

// SendProblem sends a refusal as application/problem+json.
func SendProblem(caller *adapters.Caller, refusal *adapters.Refusal) {
	SendJSON(caller, refusal.Status, RetryHeader(refusal), "application/problem+json", Problem(refusal))
}
