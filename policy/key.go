package policy

import (
	"bytes"
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/net/http/httpguts"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/jsondoc"
	"github.com/semel-proxy/semel/policy/internal/decode"
)

const (
	standardKeyHeader = "Idempotency-Key"

	statusClientClosed = 499 // nginx's

	keyIgnore = "ignore"
	keyTrust  = "trust"
)

// upstreamKey says where an upstream takes an idempotency key.
type upstreamKey struct {
	decode.Source `yaml:"-"`
	// The header that carries the key. The default is Idempotency-Key.
	Header string `yaml:"header"`
	// The field of the body or the query that carries it instead.
	Field callSelector `yaml:"field"`
	// How long the upstream honours a key. Within it, a call whose outcome is unknown is sent again.
	TTL *period `yaml:"ttl"`
	// Where the upstream promises that ttl.
	Basis string `yaml:"source"`
}

// Validate implements [decode.Validator].
func (k *upstreamKey) Validate() error {
	names, whole := k.Field.Names()
	switch {
	case k.Has("header") && k.Has("field"):
		return k.Errorf("field", "the key goes in a header or in a field; give one of them")
	case k.Has("header") && !httpguts.ValidHeaderFieldName(k.Header):
		return k.Errorf("header", "header: %q is not a header's name, such as %s", k.Header, standardKeyHeader)
	case k.Has("field") && (!whole || len(names) < 2 || names[0] != inBody && (names[0] != inQuery || len(names) > 2)):
		return k.Errorf("field", "field: %s must name one field of the body or the query, such as $.body.idempotency_key", k.Field)
	}
	k.Header = http.CanonicalHeaderKey(k.Header)
	return nil
}

// over lets a route change a profile's ttl and keep its place. A ttl never
// carries over to another place.
func (k *upstreamKey) over(base *upstreamKey) *upstreamKey {
	if k == nil || base == nil {
		return cmp.Or(k, base)
	}
	if k.Header != "" && k.Header != base.Header || !k.Field.IsZero() && k.Field.String() != base.Field.String() {
		return k
	}
	laid := *base
	laid.TTL = cmp.Or(k.TTL, base.TTL)
	return &laid
}

// keyPlace returns the key's header, or else its field.
func (p *Plan) keyPlace() (header string, field callSelector) {
	key := p.route.UpstreamKey
	switch {
	case key == nil:
		return standardKeyHeader, callSelector{}
	case key.Field.IsZero():
		return cmp.Or(key.Header, standardKeyHeader), callSelector{}
	default:
		return "", key.Field
	}
}

// CallerKey returns what the caller put in the key's place, or "".
func (p *Plan) CallerKey() string {
	header, field := p.keyPlace()
	if header != "" {
		return strings.Join(p.Call.Request.Header[header], ", ")
	}
	return field.Text(p.view())
}

// bareKey undoes the quotes of the IETF draft, which providers do without.
func bareKey(key string) string {
	if len(key) < 2 || key[0] != '"' || key[len(key)-1] != '"' {
		return key
	}
	return strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(key[1 : len(key)-1])
}

// attemptKey is a form of key that a library makes anew for each call.
type attemptKey struct {
	Key    *regexp.Regexp `yaml:"key" required:"true"`
	Client *regexp.Regexp `yaml:"client"`
	Shared bool           `yaml:"shared"`
}

// attemptKeyOf returns nil for a key that no library is known to make.
func (p *Plan) attemptKeyOf(key string) *attemptKey {
	client, forms := p.Call.Request.Header.Get("User-Agent"), p.policy.builtin.AttemptKeys
	for i, form := range forms {
		if (form.Client == nil || form.Client.MatchString(client)) && form.Key.MatchString(key) {
			return &forms[i]
		}
	}
	return nil
}

// chosen returns a key if it is part of the fingerprint, and "" if it may only
// name an attempt.
func (p *Plan) chosen(key string) string {
	key = bareKey(key)
	if key == "" || p.route.CallerKey == keyIgnore || p.attemptKeyOf(key) != nil {
		return ""
	}
	return key
}

// RandomKey is the [Plan.KeyForm] of a version 4 UUID, which an application may
// make for each call or for each attempt.
const RandomKey = "uuid4"

// KeyForm names the form of a key that is left out of the fingerprint although
// the application may have made it. For any other key it returns "".
//
// Random bytes look like a UUID of a given version once in 64 times, so it takes
// two keys of one form to show that the application makes them.
func (p *Plan) KeyForm() string {
	key := bareKey(p.CallerKey())
	if key == "" || p.route.CallerKey == keyIgnore {
		return ""
	}
	id, err := uuid.Parse(key)
	if form := p.attemptKeyOf(key); err != nil || form == nil || !form.Shared || id.Variant() != uuid.RFC4122 {
		return ""
	}
	if version := int(id.Version()); slices.Contains([]int{1, 3, 4, 5, 7}, version) {
		return "uuid" + strconv.Itoa(version)
	}
	return ""
}

func (p *Plan) hasOwnKey() bool { return p.chosen(p.CallerKey()) != "" || p.KeyForm() != "" }

// KeyEdit returns the edit that puts key in its place. It reports false if the
// call has no such place, or if the edit would touch a signed part.
func (p *Plan) KeyEdit(key string) (adapters.Edit, bool) {
	edit := adapters.Edit{Key: key}
	if key == p.CallerKey() {
		return edit, true
	}
	header, field := p.keyPlace()
	if header != "" {
		// A signature leaves a new header alone, unless its scheme covers a whole family.
		_, present := p.Call.Request.Header[header]
		if (present || strings.HasPrefix(header, "X-Amz-") || strings.HasPrefix(header, "X-Ms-")) && p.signed() {
			return adapters.Edit{}, false
		}
		edit.Header = http.Header{header: {key}}
		return edit, true
	}
	if p.signed() {
		return adapters.Edit{}, false
	}
	if names, _ := field.Names(); names[0] == inQuery {
		edit.Query = url.Values{}
		maps.Copy(edit.Query, p.Call.Query)
		edit.Query.Set(names[1], key)
		return edit, !edit.Query.Has("") // under which a query that did not parse is kept
	}
	if p.Call.Opaque {
		return adapters.Edit{}, false
	}
	edit.Body = jsondoc.Clone(p.Call.Body)
	objects, name := field.Parents(map[string]any{inBody: edit.Body})
	if len(objects) == 0 {
		return adapters.Edit{}, false
	}
	objects[0][name] = key
	return edit, true
}

func (p *Plan) signed() bool { return adapters.Signed(p.Call.Request.Header, p.Call.Query) }

// KeyInUse reports whether the retry of a failed send must go under its key.
// Some statuses ask for a retry and promise nothing. And once a key is in use,
// a retry that is turned away at the door does not free it. The answer may be nil.
func (p *Plan) KeyInUse(answer *adapters.Answer, inUse bool) bool {
	if answer == nil || slices.Contains(p.route.NotExecutedOn, status(answer.Result.Status)) {
		return inUse
	}
	switch answer.Result.Status {
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusFailedDependency, statusClientClosed, http.StatusServiceUnavailable:
		return true
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests:
		return inUse
	default: // the upstream's verdict on the call, unless it objects to the key
		return inUse && bytes.Contains(bytes.ToLower(answer.Result.Data), []byte("idempoten"))
	}
}
