package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/jsondoc"
	"github.com/semel-proxy/semel/policy/internal/selector"
)

// The members of a view, which is the document that selectors see.
const (
	inPath    = "path"
	inQuery   = "query"
	inHeaders = "headers"
	inBody    = "body"
	inResult  = "result"
	inText    = "text"
	inError   = "error"
)

// callSelector selects from a request's view.
type callSelector struct{ selector.Selector }

func (s *callSelector) UnmarshalText(text []byte) (err error) {
	s.Selector, err = parseSelector(string(text), inPath, inQuery, inHeaders, inBody)
	return err
}

// resultSelector selects from the view of a request and its result.
type resultSelector struct{ selector.Selector }

func (s *resultSelector) UnmarshalText(text []byte) (err error) {
	s.Selector, err = parseSelector(string(text), inPath, inQuery, inHeaders, inBody, inResult, inText, inError)
	return err
}

// parseSelector refuses a selector that could never find anything.
func parseSelector(text string, roots ...string) (selector.Selector, error) {
	s, err := selector.Parse(text)
	if err != nil {
		return s, err
	}
	names, whole := s.Names()
	if len(names) == 0 && whole || len(names) > 0 && !slices.Contains(roots, names[0]) {
		return s, fmt.Errorf("%q must begin with one of $.%s", text, strings.Join(roots, ", $."))
	}
	if len(names) > 1 && names[0] == inHeaders {
		return selector.Parse(strings.Replace(text, names[1], strings.ToLower(names[1]), 1))
	}
	return s, nil
}

// rootOf returns the member of a view that a selector looks into, or "" if it
// may look into any.
func rootOf(s selector.Selector) string {
	if names, _ := s.Names(); len(names) > 0 {
		return names[0]
	}
	return ""
}

// viewOf returns what selectors see of a call. The body is shared with the
// call, so clone it before changing it.
func viewOf(call *adapters.Call, bound binding) map[string]any {
	params := make(map[string]any, len(bound.params))
	maps.Copy(params, bound.params)
	query := make(map[string]any, len(call.Query))
	for name, values := range call.Query {
		query[name] = oneOrMany(values)
	}
	headers := make(map[string]any, len(call.Request.Header))
	for name, values := range call.Request.Header {
		headers[strings.ToLower(name)] = strings.Join(values, ", ")
	}
	view := map[string]any{inPath: params, inQuery: query, inHeaders: headers}
	if !call.Opaque {
		view[inBody] = call.Body
	}
	return view
}

func oneOrMany(values []string) any {
	if len(values) == 1 {
		return values[0]
	}
	items := make([]any, len(values))
	for i, value := range values {
		items[i] = value
	}
	return items
}

// view returns what selectors see of the planned call.
func (p *Plan) view() map[string]any { return viewOf(p.Call, p.bound) }

// withResult adds a result to a view, and returns the view.
func withResult(view map[string]any, result adapters.Result) map[string]any {
	data, err := jsondoc.Parse(result.Data, jsondoc.MaxDepth)
	if errors.Is(err, jsondoc.ErrTooDense) {
		data, err = jsondoc.Pack(result.Data, jsondoc.MaxDepth) // which still shows its id, and whether it is ok
	}
	if err == nil {
		view[inResult] = data
	}
	if result.Text != "" {
		view[inText] = result.Text
	}
	if result.Error != "" {
		view[inError] = result.Error
	}
	return view
}
