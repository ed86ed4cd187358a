package mcp

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/semel-proxy/semel/adapters"
)

// WrapTransport implements [adapters.Wrapper].
func (a *Adapter) WrapTransport(next http.RoundTripper) http.RoundTripper {
	return &transport{adapter: a, next: next}
}

// transport sends a link's requests down that link, and finds new links.
type transport struct {
	adapter *Adapter
	next    http.RoundTripper
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	session := request.Header.Get(headerSession)
	if link := t.adapter.links.named(session); link != nil && link.url.Host == request.URL.Host {
		return link.RoundTrip(request)
	}
	own := flightOf(request)
	switch {
	case isLinkName(session) || request.URL.Scheme == schemeStdio:
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, fmt.Errorf("%w: %w", adapters.ErrUnsent, errLinkClosed)
	case request.Method == http.MethodGet && session == "" && acceptsStream(request.Header) && request.Header.Get("Upgrade") == "":
		return t.openStream(request)
	case request.Method == http.MethodPost && (own != nil || labelled(request.Header)):
		own.leave()
		request = request.WithContext(context.WithValue(request.Context(), upstreamKey{}, t.next))
		response, err := t.next.RoundTrip(request)
		if err == nil {
			response.Request = request
		}
		return response, err
	default:
		return t.next.RoundTrip(request)
	}
}

func isLinkName(session string) bool { return strings.HasPrefix(session, linkPrefix) }

type upstreamKey struct{}

// upstreamOf returns the transport that sent a request, or nil.
func upstreamOf(request *http.Request) http.RoundTripper {
	if request == nil {
		return nil
	}
	upstream, _ := request.Context().Value(upstreamKey{}).(http.RoundTripper)
	return upstream
}
