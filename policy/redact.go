package policy

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/jsondoc"
	"github.com/semel-proxy/semel/policy/internal/secret"
)

const (
	// redacted stands where a secret was.
	redacted = secret.Mark
	referer  = "Referer"
	// shortestSecret is the least length at which a path's segment is taken for one.
	shortestSecret = 20
)

// Redact returns a copy of the request that is fit to store: it has no header,
// query parameter or body field that may be a credential. If the body had to
// change, whole is false, and the copy must never be sent.
func (p *Plan) Redact() (request *adapters.Request, whole bool) {
	request, whole = p.redactBody()
	request = request.Clone()
	request.URL = p.redactURL()
	request.Header = p.RedactHeader(request.Header)
	request.Trailer = p.RedactHeader(request.Trailer)
	maps.DeleteFunc(request.Header, func(name string, values []string) bool {
		return p.holdsSecret(name, values) || !whole && strings.HasPrefix(name, "Mcp-Param-") // in which MCP repeats some arguments
	})
	return request, whole
}

// redactURL returns the call's URL without its secrets, in a spelling that
// survives being written out and parsed.
func (p *Plan) redactURL() *url.URL {
	target := *p.Call.Request.URL
	target.User, target.RawPath = nil, adapters.EscapedPath(&target)
	if path := p.redactPath(p.Call.Path); path != p.Call.Path {
		target.Path, _ = url.PathUnescape(path) // a normal path's escapes are valid
		target.RawPath = path
	}
	target.RawQuery, _ = p.splitQuery(target.RawQuery)
	return &target
}

// redactBody looks at all of a JSON message, since a protocol's envelope can
// hold secrets outside the call's body.
func (p *Plan) redactBody() (request *adapters.Request, whole bool) {
	request, conceal := p.Call.Request, forStoring()
	plain, _ := request.Plain()
	if limit := p.policy.Limits().StoredRequest; int64(max(len(request.Body), len(plain))) > limit {
		unread := request.WithBody(nil) // none of it is stored, so none need be searched
		unread.State = adapters.Oversize
		return unread, false
	}
	if message, isJSON := request.JSON(); isJSON {
		if !conceal.finds(message) {
			return request, true
		}
		text, _ := jsondoc.Marshal(conceal.value(message)) // a value always marshals
		return request.WithBody(text), false
	}
	if p.Call.Opaque && (namesSecret(plain) || conceal.finds(string(plain))) {
		return request.WithBody(nil), false
	}
	if !conceal.finds(p.Call.Body) {
		return request, true
	}
	if edited, err := p.Call.Codec.Edit(adapters.Edit{Body: conceal.value(p.Call.Body)}); err == nil && edited != p.Call {
		return edited.Request, false
	}
	return request.WithBody(nil), false
}

// namesSecret reports whether a body that did not parse has a secret's name where
// JSON, a form or XML would put one.
func namesSecret(plain []byte) bool {
	start := 0
	for i, c := range plain {
		if isAlphanumeric(c) || c == '_' || c == '-' {
			continue
		}
		if i > start && strings.IndexByte(`"'=:>]`, c) >= 0 && forStoring().Field(string(plain[start:i])) {
			return true
		}
		start = i + 1
	}
	return false
}

// redactPath puts * where a known kind of path has its secret.
func (p *Plan) redactPath(path string) string {
	if len(path) <= shortestSecret {
		return path
	}
	normal := normalPath(path)
	for i := range p.policy.builtin.Secrets.Paths {
		template := &p.policy.builtin.Secrets.Paths[i]
		params, _ := template.bind(normal)
		if segment, _ := params["secret"].(string); len(segment) >= shortestSecret {
			return strings.Replace(template.blank(normal), "{secret}", "*", 1)
		}
	}
	return path
}

// Lend returns a copy of a redacted request with this call's credentials in its
// headers and its query.
func (p *Plan) Lend(stored *adapters.Request) *adapters.Request {
	lent, own := stored.Clone(), p.Call.Request
	for name, values := range own.Header {
		if p.isSecretHeader(name) || p.holdsSecret(name, values) {
			lent.Header[name] = slices.Clone(values)
		}
	}
	lent.URL.User = own.URL.User
	if path := adapters.EscapedPath(lent.URL); path == adapters.EscapedPath(own.URL) || path == p.redactPath(p.Call.Path) {
		lent.URL.Path, lent.URL.RawPath = own.URL.Path, own.URL.RawPath
	}
	ownRest, secrets := p.splitQuery(own.URL.RawQuery)
	switch rest, _ := p.splitQuery(lent.URL.RawQuery); {
	case rest == ownRest:
		lent.URL.RawQuery = own.URL.RawQuery // in its own order, which a signature may cover
	case rest == "" || secrets == "":
		lent.URL.RawQuery = rest + secrets
	default:
		lent.URL.RawQuery = rest + "&" + secrets
	}
	return lent
}

// RedactHeader returns a copy of a message's headers without Set-Cookie and
// whatever may be a credential.
func (p *Plan) RedactHeader(header http.Header) http.Header {
	kept := header.Clone()
	maps.DeleteFunc(kept, func(name string, _ []string) bool { return p.isSecretHeader(name) })
	return kept
}

// isSecretHeader counts Referer in, since any part of a page's URL may let one in.
func (p *Plan) isSecretHeader(name string) bool {
	builtin, lower := p.policy.builtin, strings.ToLower(name)
	return !p.isKeyHeader(lower) && (builtin.Credentials.headers.has(lower) || builtin.Secrets.headers.has(lower) || strings.EqualFold(name, referer))
}

// holdsSecret is for a header whose name says nothing.
func (p *Plan) holdsSecret(name string, values []string) bool {
	return slices.ContainsFunc(values, func(value string) bool { return forStoring().Hide(value) != value }) && !p.isKeyHeader(strings.ToLower(name))
}

func (p *Plan) isKeyHeader(lower string) bool {
	keyHeader, _ := p.keyPlace()
	return strings.EqualFold(lower, keyHeader) || strings.HasSuffix(lower, "idempotency-key")
}

// splitQuery parts a raw query's secrets from the rest, and keeps their bytes.
func (p *Plan) splitQuery(raw string) (rest, secrets string) {
	var kept, taken []string
	for pair := range strings.SplitSeq(raw, "&") {
		// Some servers also part pairs at a semicolon.
		if slices.ContainsFunc(strings.Split(pair, ";"), p.isSecretPair) {
			taken = append(taken, pair)
		} else {
			kept = append(kept, pair)
		}
	}
	return strings.Join(kept, "&"), strings.Join(taken, "&")
}

func (p *Plan) isSecretPair(pair string) bool {
	if plain, err := url.QueryUnescape(pair); err == nil {
		pair = plain
	}
	name, _, _ := strings.Cut(pair, "=")
	if plain, err := url.QueryUnescape(name); err == nil {
		name = plain
	}
	return p.policy.builtin.isSecretParameter(strings.ToLower(name)) || forStoring().Hide(pair) != pair
}

func (p *Plan) isSecretField(name string) bool {
	return p.policy.builtin.Secrets.body.has(bareName(name))
}

func (p *Plan) hasSecret(value any) bool {
	return jsondoc.Any(value, func(name string, _ any) bool { return name != "" && p.isSecretField(name) })
}

// blanked returns a copy of a value without its secrets.
func (p *Plan) blanked(value any) any {
	switch value := value.(type) {
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = p.blanked(item)
		}
		return items
	case map[string]any:
		members := make(map[string]any, len(value))
		for name, member := range value {
			members[name] = redacted
			if !p.isSecretField(name) {
				members[name] = p.blanked(member)
			}
		}
		return members
	case *jsondoc.Packed:
		if p.hasSecret(value) {
			return redacted
		}
		return value
	default:
		return value
	}
}
