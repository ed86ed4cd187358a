package policy

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/jsondoc"
)

const (
	// redacted stands where a secret was.
	redacted = "[redacted]"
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
	if !whole {
		// MCP repeats some arguments in headers.
		maps.DeleteFunc(request.Header, func(name string, _ []string) bool { return strings.HasPrefix(name, "Mcp-Param-") })
	}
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
	request = p.Call.Request
	if message, isJSON := request.JSON(); isJSON {
		if !p.hasSecret(message) {
			return request, true
		}
		text, _ := jsondoc.Marshal(p.blanked(message)) // a value always marshals
		return request.WithBody(text), false
	}
	if p.Call.Opaque && p.namesSecret(request) {
		return request.WithBody(nil), false
	}
	if !p.hasSecret(p.Call.Body) {
		return request, true
	}
	if edited, err := p.Call.Codec.Edit(adapters.Edit{Body: p.blanked(p.Call.Body)}); err == nil && edited != p.Call {
		return edited.Request, false
	}
	return request.WithBody(nil), false
}

// namesSecret reports whether a body that did not parse, and is short enough to
// be stored, has a secret's name where JSON, a form or XML would put one.
func (p *Plan) namesSecret(request *adapters.Request) bool {
	if int64(len(request.Body)) > p.policy.Limits().StoredRequest {
		return false
	}
	plain, _ := request.Plain()
	start := 0
	for i, c := range plain {
		if isAlphanumeric(c) || c == '_' || c == '-' {
			continue
		}
		if i > start && strings.IndexByte(`"'=:>]`, c) >= 0 && p.isSecretField(string(plain[start:i])) {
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
		if secret, _ := params["secret"].(string); len(secret) >= shortestSecret {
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
		if p.isSecretHeader(name) {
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

func (p *Plan) isSecretHeader(name string) bool {
	keyHeader, _ := p.keyPlace()
	builtin, lower := p.policy.builtin, strings.ToLower(name)
	if strings.EqualFold(name, keyHeader) || strings.HasSuffix(lower, "idempotency-key") {
		return false
	}
	return builtin.Credentials.headers.has(lower) || builtin.Secrets.headers.has(lower)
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
	name, _, _ := strings.Cut(pair, "=")
	if plain, err := url.QueryUnescape(name); err == nil {
		name = plain
	}
	name = strings.ToLower(name)
	return p.policy.builtin.Credentials.query.has(name) || p.policy.builtin.Secrets.query.has(name)
}

// isSecretField goes by the last part of a form's name, such as card[cvc].
func (p *Plan) isSecretField(name string) bool {
	name = name[strings.LastIndexByte(name, '[')+1:]
	return p.policy.builtin.Secrets.body.has(strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ']' {
			return -1
		}
		return r
	}, strings.ToLower(name)))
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
