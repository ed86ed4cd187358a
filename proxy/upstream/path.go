package upstream

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
)

// withPathAsSent keeps net/http from escaping afresh a path in which the caller
// left a character such as "|" bare. That would break a signature, and turn
// any "%2F" in the same path into a slash.
func (t *Transport) withPathAsSent(request *http.Request) *http.Request {
	sent := request.URL.RawPath
	if sent == "" || sent == request.URL.EscapedPath() {
		return request
	}
	// Two leading slashes would be read as a host, and a space would end the path.
	if plain, err := url.PathUnescape(sent); err != nil || plain != request.URL.Path || strings.HasPrefix(sent, "//") || strings.ContainsAny(sent, " ?") {
		return request
	}
	target := *request.URL
	target.Opaque = sent
	if t.reads.Proxy != nil && target.Scheme == "http" {
		if via, _ := t.reads.Proxy(request); via != nil && strings.HasPrefix(via.Scheme, "http") {
			target.Opaque = "//" + cmp.Or(request.Host, target.Host) + sent // a proxy needs the absolute form
		}
	}
	request = request.WithContext(request.Context())
	request.URL = &target
	return request
}
