package policy

import (
	"net/http"
	"strconv"
	"strings"
)

// MayBeResource reports whether the call reads or writes a URL that is no
// resource, as it would one that is.
func (p *Plan) MayBeResource() bool {
	method := p.Call.Method
	return p.Access == nil && p.Call.Protocol == protocolREST &&
		(method == http.MethodGet || method == http.MethodPut || method == http.MethodPatch)
}

// AsResource returns a key for such a call's URL, the operation that replaces
// it, and the entry in YAML that would declare it. They are empty for a signed
// call, whose signature would not be good for the read that checks it.
func (p *Plan) AsResource(secret []byte) (key, operation, entry string) {
	if p.signed() {
		return "", "", ""
	}
	call := p.Call
	query, _ := p.splitQuery(call.Query.Encode())
	path := maskPath(p.redactPath(call.Path))
	general := GeneralPath(path)
	return sign(secret, "url", []any{p.place(), call.Host, strings.TrimSuffix(normalPath(call.Path), "/"), query}),
		http.MethodPut + " " + call.Host + path,
		"{name: " + strconv.Quote(call.Host+general) + ", match: " + MatchOf("host", call.Host, "path", general) + "}"
}
