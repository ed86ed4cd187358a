package policy

import (
	"bytes"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/jsondoc"
)

// Document is a resource's content as one read gave it. The zero value is a
// document that does not exist.
type Document struct {
	Exists bool
	JSON   bool
	Body   []byte
	// ETag is set only if it is strong, since If-Match takes no other.
	ETag string
}

// Reading is a way to read one document. It holds no credential header or query
// parameter: a later write lends its own.
type Reading struct {
	Protocol string

	rule         *accessRule
	method, name string
	target       url.URL
	header       http.Header // what chooses among representations
	body         []byte      // JSON, or nil
	named        string      // the part of the id that was in its result
	size         int
}

// Size is about how many bytes the reading holds on to.
func (r *Reading) Size() int {
	if r.size > 0 {
		return r.size
	}
	size := len(r.target.String()) + len(r.body) + len(r.named)
	for _, values := range r.header {
		size += len(strings.Join(values, ""))
	}
	return size
}

// Reading returns how this read was made, so that it can be made again.
func (a *Access) Reading(result adapters.Result) *Reading {
	call := a.plan.Call
	r := &Reading{
		Protocol: call.Protocol, rule: a.rule, method: call.Request.Method, name: call.Name,
		target: *call.Request.URL, header: http.Header{},
	}
	r.target.User = nil
	r.target.RawQuery, _ = a.plan.splitQuery(r.target.RawQuery)
	body := call.Body
	if call.Protocol == protocolREST {
		for _, name := range []string{"Accept", "Accept-Language", "Content-Type"} {
			r.header[name] = slices.Clone(call.Request.Header[name])
		}
		if message, isJSON := call.Request.JSON(); isJSON {
			body = message // with any JSON-RPC or GraphQL envelope
		}
	}
	if body != nil {
		r.body, _ = jsondoc.Marshal(body) // a value always marshals
	}
	r.named = r.nameIn(result)
	r.size = r.Size()
	return r
}

// GivesAnother reports whether the reading, made again, gave another document.
func (r *Reading) GivesAnother(result adapters.Result) bool {
	named := r.nameIn(result)
	return named != "" && named != r.named
}

func (r *Reading) nameIn(result adapters.Result) string {
	if !r.rule.namedByResult() {
		return ""
	}
	view := withResult(map[string]any{}, result)
	var name []byte
	for _, s := range r.rule.ID {
		if value, found := s.Value(view); found {
			name = jsondoc.AppendCanonical(append(name, 0), looseNumbers(value))
		}
	}
	return string(name)
}

// Rereading returns how a write's document is read again, or nil if there is no
// way. It is the way that the base was read, if there is one and the write's
// credentials are good for it.
func (a *Access) Rereading(base *Reading) *Reading {
	if base != nil && a.sameOrigin(base) {
		return base
	}
	for _, rule := range a.of.Read {
		if derived := a.derive(rule); derived != nil {
			return derived
		}
	}
	return base
}

func (a *Access) sameOrigin(r *Reading) bool {
	own := a.plan.Call.Request.URL
	return own.Scheme == r.target.Scheme && addressOf(own.Host, own.Scheme) == addressOf(r.target.Host, own.Scheme)
}

// derive makes up a read at the write's origin, from a rule and the write's id.
func (a *Access) derive(rule *accessRule) *Reading {
	call := a.plan.Call
	if len(rule.Host) > 0 && !onHost(rule.Host, call) || rule.namedByResult() {
		return nil
	}
	r := &Reading{Protocol: protocolREST, rule: rule, method: http.MethodGet, target: *call.Request.URL}
	r.target.User, r.target.RawQuery = nil, ""
	if len(rule.Method) > 0 && !slices.Contains(rule.Method, http.MethodGet) {
		r.method = string(rule.Method[0])
	}
	if len(rule.Name) > 0 {
		r.Protocol, r.name = protocolMCP, string(rule.Name[0])
		if call.Protocol != protocolMCP || strings.Contains(r.name, "*") {
			return nil
		}
	}
	_, sameURL := rule.bindURL(call)
	if rule.byURL {
		if !sameURL {
			return nil
		}
		// Without its query, a document that exists could seem not to.
		r.target.RawQuery, _ = a.plan.splitQuery(call.Request.URL.RawQuery)
		return r
	}
	if values, err := a.id(nil); err != nil || !r.fill(values, sameURL) {
		return nil
	}
	return r
}

// fill puts an id's values where the rule's selectors would find them.
func (r *Reading) fill(values []any, keepPath bool) bool {
	view := map[string]any{inPath: map[string]any{}, inQuery: map[string]any{}}
	for i, s := range r.rule.ID {
		if names, whole := s.Names(); !whole || len(names) < 2 {
			return false
		}
		objects, name := s.Parents(view)
		if len(objects) == 0 {
			return false
		}
		objects[0][name] = values[i]
	}
	query := url.Values{}
	for name, value := range view[inQuery].(map[string]any) {
		text, _ := scalarText(value)
		query.Set(name, text)
	}
	r.target.RawQuery = query.Encode()
	if body, ok := view[inBody]; ok {
		r.body, _ = jsondoc.Marshal(body) // a value always marshals
	}
	if keepPath {
		return true
	}

	filled := true
	path := placeholder().ReplaceAllStringFunc(r.rule.Path[0].text, func(hole string) string {
		text, _ := scalarText(view[inPath].(map[string]any)[strings.Trim(hole, "{.}")])
		filled = filled && strings.Trim(text, ".") != ""
		return url.PathEscape(text)
	})
	var err error
	r.target.RawPath = path
	r.target.Path, err = url.PathUnescape(path)
	return filled && err == nil
}

// Draft returns the read that checks this write. Credentials go only to the
// origin that the write itself takes them to.
func (a *Access) Draft(r *Reading) adapters.Draft {
	call, target := a.plan.Call, r.target
	draft := adapters.Draft{Method: r.method, URL: &target, Name: r.name, Header: http.Header{}, Like: call, Limits: call.Request.Limits}
	if a.sameOrigin(r) {
		keyHeader, _ := a.plan.keyPlace()
		draft.Header = call.Request.Header.Clone()
		maps.DeleteFunc(draft.Header, func(name string, _ []string) bool { return name == keyHeader || aboutOneMessage(name) })
		_, secrets := a.plan.splitQuery(call.Request.URL.RawQuery)
		target.RawQuery = strings.Trim(target.RawQuery+"&"+secrets, "&")
	}
	for name, values := range r.header {
		if draft.Header[name] = values; values == nil {
			delete(draft.Header, name)
		}
	}
	draft.Header.Set("Cache-Control", "no-cache")
	if r.body != nil {
		draft.Body, _ = jsondoc.Parse(r.body, jsondoc.MaxDepth) // it was marshalled here
	}
	return draft
}

// Document returns what an answer to the reading holds. It reports false if the
// answer shows neither the whole document nor that there is none.
func (r *Reading) Document(answer *adapters.Answer) (Document, bool) {
	result := answer.Result
	if answer.Outcome != adapters.Succeeded {
		return Document{}, r.saysMissing(result)
	}
	if answer.Partial || answer.Reply == nil || result.Status > http.StatusNoContent || result.Status == http.StatusAccepted {
		return Document{}, false
	}
	document := Document{Exists: true, JSON: len(result.Data) > 0, Body: bytes.Clone(result.Data)}
	if tag := answer.Reply.Header.Get("Etag"); strings.HasPrefix(tag, `"`) {
		document.ETag = tag
	}
	switch {
	case !document.JSON && result.Text != "":
		document.Body = []byte(result.Text)
	case !document.JSON:
		document.Body = bytes.Clone(answer.Reply.Body)
	case !r.rule.Document.IsZero():
		part, found := r.rule.Document.Value(withResult(map[string]any{}, result))
		if !found {
			return Document{}, !reportsError(withResult(map[string]any{}, result)[inResult])
		}
		document.Body, _ = jsondoc.Marshal(part) // a value always marshals
	}
	if document.JSON && string(bytes.TrimSpace(document.Body)) == "null" {
		return Document{}, true
	}
	return document, true
}

func (r *Reading) saysMissing(result adapters.Result) bool {
	if r.Protocol == protocolREST {
		return result.Status == http.StatusNotFound || result.Status == http.StatusGone
	}
	words := r.rule.Missing
	if len(words) == 0 {
		words = []string{"not found", "no such", "does not exist"}
	}
	// A protocol's own "method not found" says nothing of the document.
	fromTool := result.Status == http.StatusOK && !strings.Contains(result.Error, "(JSON-RPC error")
	return fromTool && slices.ContainsFunc(words, func(word string) bool {
		return strings.Contains(strings.ToLower(result.Error), strings.ToLower(word))
	})
}
