package wire

import (
	"net/http"

	"github.com/semel-proxy/semel/adapters"
)

// OutcomeOf returns what an HTTP status alone says about an effect.
func OutcomeOf(status int, header http.Header) adapters.Outcome {
	switch {
	case status >= 200 && status < 300, status == http.StatusFound, status == http.StatusSeeOther:
		return adapters.Succeeded
	case status >= 300 && status < 500:
		return adapters.Failed
	case status == http.StatusServiceUnavailable && header.Get("Retry-After") != "":
		return adapters.Failed
	default:
		return adapters.Unknown
	}
}
