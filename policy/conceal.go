package policy

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/jsondoc"
	"github.com/semel-proxy/semel/policy/internal/secret"
)

// shortestEcho is the least length at which a credential is looked for in a reply.
const shortestEcho = 8

// concealer takes the secrets out of what is stored or shown.
type concealer struct{ secret.Names }

var (
	forStoring = sync.OnceValue(func() concealer { return newConcealer(nil) })
	forShowing = sync.OnceValue(func() concealer { return newConcealer(builtinDefaults().Unshown) })
)

func newConcealer(more []glob) concealer {
	builtin := builtinDefaults()
	fields := newNameSet(slices.Concat(builtin.Secrets.Body, builtin.Unstored, more))
	return concealer{secret.Names{
		Field:     func(name string) bool { return fields.has(bareName(name)) },
		Parameter: func(name string) bool { return builtin.isSecretParameter(strings.ToLower(name)) },
	}}
}

// bareName goes by the last part of a form's name, such as card[cvc], and leaves
// out what differs between styles of spelling.
func bareName(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ']' {
			return -1
		}
		return unicode.ToLower(r)
	}, name[strings.LastIndexByte(name, '[')+1:])
}

func (d *defaults) isSecretParameter(lower string) bool {
	return d.Credentials.query.has(lower) || d.Secrets.query.has(lower)
}

// finds reports whether a jsondoc value has a secret, as a member or in a string.
func (c concealer) finds(value any) bool {
	return jsondoc.Any(value, func(name string, value any) bool {
		text, _ := value.(string)
		return name != "" && c.Field(name) || c.Hide(text) != text
	})
}

// value returns a copy of a jsondoc value without its secrets.
func (c concealer) value(value any) any {
	switch value := value.(type) {
	case string:
		return c.Hide(value)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = c.value(item)
		}
		return items
	case map[string]any:
		members := make(map[string]any, len(value))
		for name, member := range value {
			if members[name] = redacted; !c.Field(name) {
				members[name] = c.value(member)
			}
		}
		return members
	case *jsondoc.Packed:
		if c.finds(value) {
			return redacted
		}
	}
	return value
}

// text conceals JSON as JSON, which it stays. Text with no secret keeps its bytes.
func (c concealer) text(text string) string {
	document, err := jsondoc.Parse([]byte(text), jsondoc.MaxDepth)
	if err != nil {
		return c.Hide(text)
	}
	if !c.finds(document) {
		return text
	}
	concealed, _ := jsondoc.Marshal(c.value(document)) // a value always marshals
	return string(concealed)
}

// Conceal returns a body, or any other text, as it may be shown to anyone but the
// caller that it is for: with "[redacted]" for each secret, and for each echo.
func Conceal(text string, echoes ...string) string {
	for _, echo := range echoes {
		text = strings.ReplaceAll(text, echo, redacted)
	}
	return forShowing().text(text)
}

// ConcealValue is [Conceal] for a jsondoc value.
func ConcealValue(value any) any { return forShowing().value(value) }

// ConcealHeader is [Conceal] for headers.
func ConcealHeader(header http.Header) http.Header {
	shown := make(http.Header, len(header))
	for name, values := range header {
		for _, value := range values {
			if forShowing().Field(name) {
				value = redacted
			}
			shown[name] = append(shown[name], forShowing().Hide(value))
		}
	}
	return shown
}

// ConcealResult is [Conceal] for a result.
func ConcealResult(result adapters.Result, echoes ...string) adapters.Result {
	result.Text, result.Error = Conceal(result.Text, echoes...), Conceal(result.Error, echoes...)
	if len(result.Data) == 0 {
		return result
	}
	if data := Conceal(string(result.Data), echoes...); json.Valid([]byte(data)) {
		result.Data = json.RawMessage(data)
	} else {
		result.Data, result.Text = nil, data
	}
	return result
}

// Echoes returns the call's own secrets that a response repeats, under whatever
// name. They are known only now, so whoever shows the response later must be told.
func (p *Plan) Echoes(response adapters.Response) []string {
	result := response.Result
	return slices.DeleteFunc(p.ownSecrets(), func(value string) bool {
		return len(value) < shortestEcho ||
			!bytes.Contains(result.Data, []byte(value)) && !strings.Contains(result.Text, value) && !strings.Contains(result.Error, value)
	})
}

// maxOwnSecrets bounds the searches of one reply.
const maxOwnSecrets = 64

func (p *Plan) ownSecrets() (values []string) {
	for name, lines := range p.Call.Request.Header {
		if !p.isSecretHeader(name) || name == referer {
			continue
		}
		// Of "Bearer x" or "a=x; b=y", an upstream may repeat only x.
		for part := range strings.SplitSeq(strings.Join(lines, ";"), ";") {
			value := part[strings.LastIndexByte(part, ' ')+1:]
			if _, assigned, _ := strings.Cut(value, "="); name == "Cookie" {
				value = assigned
			}
			values = append(values, value)
		}
	}
	for name, list := range p.Call.Query {
		if p.isSecretPair(name) {
			values = append(values, list...)
		}
	}
	jsondoc.Any(p.Call.Body, func(name string, value any) bool {
		if text, ok := value.(string); ok && len(text) >= shortestEcho && forStoring().Field(name) {
			values = append(values, text)
		}
		return len(values) > maxOwnSecrets
	})
	return values[:min(len(values), maxOwnSecrets)]
}
