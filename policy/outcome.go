package policy

import (
	"bytes"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"

	"github.com/semel-proxy/semel/adapters"
)

// status is an HTTP status that is not informational.
type status int

func (s *status) UnmarshalText(text []byte) error {
	code, err := strconv.Atoi(string(text))
	if err != nil || code < 200 || code > 599 {
		return fmt.Errorf("%q is not an HTTP status; accepted values: 200 to 599", text)
	}
	*s = status(code)
	return nil
}

// Outcome returns what an answer proves, once the route's rules and the
// built-in ones have been applied to what its protocol says.
//
// An error in the body turns a success into a failure, but never an unknown
// outcome: a 500 has an error in its body whether or not anything happened.
func (p *Plan) Outcome(answer *adapters.Answer) adapters.Outcome {
	r, result := p.route, answer.Result
	var view map[string]any
	if len(r.UnknownWhen) > 0 || len(r.FailedWhen) > 0 || mayReportFailure(result.Data) {
		view = withResult(p.view(), result)
	}
	holds := func(s resultSelector) bool { return s.True(view) }
	switch {
	case answer.Outcome == adapters.Pending:
		return adapters.Pending
	case slices.ContainsFunc(r.UnknownWhen, holds):
		return adapters.Unknown
	case slices.Contains(r.NotExecutedOn, status(result.Status)):
		return adapters.Failed
	case answer.Outcome == adapters.Succeeded && (slices.ContainsFunc(r.FailedWhen, holds) || p.reportsFailure(view[inResult])):
		return adapters.Failed
	case answer.Outcome == adapters.Failed && p.lostContact(result) && !slices.ContainsFunc(r.FailedWhen, holds):
		return adapters.Unknown
	default:
		return answer.Outcome
	}
}

var (
	lostContact = regexp.MustCompile(`(?i)timed[ -]?out|time-?out(error|exception)|time-?out (error|exceeded|expired|occurred|reached|of \d|after|while|waiting)|` +
		`(read|write|socket|gateway|request|response|operation|i/o)[ _]?time-?out|(^|: )time-?out\.?$|deadline[ _]exceeded|` +
		`econnreset|epipe\b|broken pipe|socket hang up|unexpected eof|(server|remote) ?disconnected|remote end closed|lost connection|` +
		`connection (was |unexpectedly )*(reset|closed|lost|aborted|dropped|terminated)`)
	neverSent = regexp.MustCompile(`(?i)connect[ _]?time-?out|connect etimedout|dial tcp|could not be reached|was not sent|validation error|invalid (argument|param)`)
)

// lostContact reports whether a tool with an effect says that it lost touch with
// whatever it passed the call on to. Its error is then no evidence.
func (p *Plan) lostContact(result adapters.Result) bool {
	known := p.Kind == KindEffect || p.Kind == "" && (p.Effect == Once || p.Effect == Exclusive)
	return known && p.Call.Method == methodTool && result.Status == http.StatusOK &&
		lostContact.MatchString(result.Error) && !neverSent.MatchString(result.Error)
}

// mayReportFailure spares most results from being parsed.
func mayReportFailure(data []byte) bool {
	return bytes.Contains(data, []byte(`"ok"`)) || bytes.Contains(data, []byte(`"errors"`))
}

// reportsFailure knows the two common ways to fail with status 200.
func (p *Plan) reportsFailure(data any) bool {
	result, _ := data.(map[string]any)
	if result["ok"] == false {
		return true
	}
	errs, _ := result["errors"].([]any)
	return len(errs) > 0 && p.Call.Protocol == protocolREST && p.Call.Has(adapters.TraitProcedure) &&
		isEmptyData(result["data"]) && !slices.ContainsFunc(errs, isWithinResult)
}

// isWithinResult reports whether a GraphQL error arose in a field of what a
// mutation returned. The mutation has run then, even if the null of a field that
// may not be null has spread to all the data.
func isWithinResult(graphQLError any) bool {
	members, _ := graphQLError.(map[string]any)
	path, _ := members["path"].([]any)
	return len(path) > 1
}

// isEmptyData reports whether no field of a GraphQL operation gave anything.
func isEmptyData(data any) bool {
	fields, ok := data.(map[string]any)
	for _, value := range fields {
		if value != nil {
			return false
		}
	}
	return ok || data == nil
}
