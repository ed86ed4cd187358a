package upstream

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/semel-proxy/semel/adapters"
)

// withPathAsSent keeps net/http from escaping afresh a path in which the caller
// left a character such as "|" bare. That would break a signature, and turn
// any "%2F" in the same path into a slash.
func (t *Transport) withPathAsSent(request *http.Request) *http.Request {
	sent := request.URL.RawPath
	if sent == "" || sent == request.URL.EscapedPath() {
		return request
	}
	if plain, err := url.PathUnescape(sent); err != nil || plain != request.URL.Path {
		return request
	}
	target := *request.URL
	request = request.WithContext(request.Context())
	request.URL = &target
	// Two leading slashes would be read as a host, and a space would end the path.
	// There the bare characters are escaped, and the rest stays as it was sent.
	if strings.HasPrefix(sent, "//") || strings.ContainsAny(sent, " ?") {
		target.RawPath = adapters.EscapedPath(&target)
		return request
	}
	target.Opaque = sent
	if t.reads.Proxy != nil && target.Scheme == "http" {
		if via, _ := t.reads.Proxy(request); via != nil && strings.HasPrefix(via.Scheme, "http") {
			target.Opaque = "//" + cmp.Or(request.Host, target.Host) + sent // a proxy needs the absolute form
		}
	}
	return request
}
