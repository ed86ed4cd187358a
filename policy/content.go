package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/jsondoc"
	"github.com/semel-proxy/semel/policy/internal/selector"
)

// contentView returns the normal view without the parts that are not content:
// credentials, the idempotency key, and headers that vary by client or attempt.
func (p *Plan) contentView(view map[string]any) map[string]any {
	builtin := p.policy.builtin
	keyHeader, keyField := p.keyPlace()
	if keyField.Text(view) != "" {
		if body, parsed := view[inBody]; parsed {
			view[inBody] = jsondoc.Clone(body)
		}
		selector.Remove(view, keyField.Selector)
	}
	headers, _ := view[inHeaders].(map[string]any)
	for name, value := range headers {
		text, _ := value.(string)
		if builtin.notContent.has(name) || builtin.Credentials.headers.has(name) || strings.EqualFold(name, keyHeader) ||
			strings.EqualFold(name, standardKeyHeader) && p.chosen(text) == "" {
			delete(headers, name)
		}
	}
	query, _ := view[inQuery].(map[string]any)
	for name := range query {
		if builtin.Credentials.query.has(strings.ToLower(name)) {
			delete(query, name)
		}
	}
	return view
}

// wholeContent returns all that a call says. It takes over the normal view.
func (p *Plan) wholeContent(view map[string]any) map[string]any {
	call, content := p.Call, p.contentView(view)
	if body, parsed := content[inBody]; parsed {
		content[inBody], _ = adapters.OmitDefaults(body, call.Defaults)
	}
	content["host"] = call.Host
	if !isMessaging(call) || call.Method != call.Request.Method {
		content["method"] = call.Method
	}
	path := normalPath(call.Path)
	if params, _ := content[inPath].(map[string]any); jsondoc.Equal(params, p.bound.params) {
		delete(content, inPath) // no rule changed them, and the path holds them
	} else {
		path = p.bound.blank(path)
	}
	content["url_path"] = path
	if call.Request.URL.Scheme == "http" {
		// It may be another server, or one that only redirects to HTTPS.
		content["scheme"] = "http"
	}
	putText(content, "virtual_host", virtualHost(call))
	putText(content, "name", call.Name)
	putText(content, "format", call.Format)
	if trailers := p.trailers(); len(trailers) > 0 {
		content["trailers"] = trailers
	}
	if call.Extra != nil {
		content["extra"] = call.Extra
	}
	if !call.Has(adapters.TraitOpening) || p.Task == "" && !p.Declared {
		putText(content, "message_id", call.Nonce)
	}
	if call.Opaque {
		content["bytes"] = digestOf(call.Request)
	}
	return content
}

// trailers returns the fields after the body that are content.
func (p *Plan) trailers() (fields map[string]any) {
	for name, values := range p.Call.Request.Trailer {
		if name = strings.ToLower(name); len(values) > 0 && !p.policy.builtin.notContent.has(name) {
			if fields == nil {
				fields = map[string]any{}
			}
			fields[name] = strings.Join(values, ", ")
		}
	}
	return fields
}

func (b binding) blank(path string) string {
	if b.template == nil {
		return path
	}
	return b.template.blank(path)
}

func putText(object map[string]any, name, text string) {
	if text != "" {
		object[name] = text
	}
}

// digestOf stands for a body that did not parse.
func digestOf(request *adapters.Request) string {
	if plain, ok := request.Plain(); ok {
		digest := sha256.Sum256(plain)
		return hex.EncodeToString(digest[:])
	}
	digest := request.Digest()
	coding := strings.ToLower(strings.Join(request.Header["Content-Encoding"], ","))
	return strings.TrimSpace(hex.EncodeToString(digest[:]) + " " + coding)
}

// sameBy returns the route's same_by values.
func (p *Plan) sameBy(view map[string]any) (map[string]any, error) {
	values := make(map[string]any, len(p.route.SameBy))
	for _, wanted := range p.route.SameBy {
		value, found := wanted.Value.Value(view)
		if !found {
			return nil, p.lacks(wanted.Key, wanted.Value)
		}
		values[wanted.Key] = looseNumbers(value)
	}
	return values, nil
}

func (p *Plan) lacks(name string, s callSelector) *adapters.Refusal {
	if p.Call.Opaque && rootOf(s.Selector) == inBody {
		return p.unreadable("its body is not well-formed JSON or a form")
	}
	return adapters.Refuse(adapters.FieldMissing,
		"The call was not sent. Route %q identifies its calls by %s, but %s finds nothing in this one. Send it again with that field.",
		p.Route, name, s).With("field", s.String())
}

func (p *Plan) unreadable(cause string) *adapters.Refusal {
	if request := p.Call.Request; request.State == adapters.Oversize {
		return adapters.Refuse(adapters.TooLarge,
			"The call was not sent. Route %q needs to read its body, which is longer than %d bytes. Send a smaller one.",
			p.Route, request.Limits.Parse)
	}
	return adapters.Refuse(adapters.FieldMissing,
		"The call was not sent. Route %q needs to read it, but %s. Correct it and send it again.", p.Route, cause)
}

func (p *Plan) lacksKey() *adapters.Refusal {
	header, field := p.keyPlace()
	place := "the " + header + " header"
	if header == "" {
		place = field.String()
	}
	refusal := adapters.Refuse(adapters.FieldMissing,
		"The call was not sent. Route %q needs an idempotency key in %s. Send it again with a new key, and use that key for any retry.",
		p.Route, place)
	refusal.Status = http.StatusBadRequest
	return refusal
}

// secretsIn returns the parts of a normal view that may be credentials. Where a
// rule replaces a call's content, they must still keep its callers apart.
func (p *Plan) secretsIn(view map[string]any) map[string]any {
	names, found := &p.policy.builtin.Secrets, map[string]any{}
	view = p.contentView(view)
	for part, isSecret := range map[string]func(string) bool{inHeaders: names.headers.has, inQuery: names.query.has, inBody: p.isSecretField} {
		members, _ := view[part].(map[string]any)
		for name, value := range members {
			lower := strings.ToLower(name)
			if isSecret(lower) && !adapters.IsSignature(lower) {
				found[part+" "+name] = value
			}
		}
	}
	return found
}
