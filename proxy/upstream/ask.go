package upstream

import (
	"context"
	"io"
	"net/http"

	"github.com/semel-proxy/semel/adapters"
)

// Asker returns what sends an adapter's own reads, each of them once.
func Asker(transport http.RoundTripper) adapters.Asker {
	return func(ctx context.Context, held *adapters.Request) (*http.Response, error) {
		request, err := newRequest(ctx, held)
		if err != nil {
			return nil, err
		}
		if body, size := held.Open(); size > 0 {
			request.Body = io.NopCloser(body)
		}
		return transport.RoundTrip(request.Request)
	}
}
