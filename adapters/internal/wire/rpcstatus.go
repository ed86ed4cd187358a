package wire

import (
	"net/http"
	"strings"

	"github.com/semel-proxy/semel/adapters"
)

// ErrorDomain names Semel in a google.rpc.ErrorInfo.
const ErrorDomain = "semel.dev"

// StatusName returns the google.rpc.Code of a refusal, for gRPC and for the
// protocols that borrow its error model.
func StatusName(refusal *adapters.Refusal) string {
	switch refusal.Code {
	case adapters.InProgress, adapters.StaleWrite:
		return "ABORTED"
	case adapters.OutcomeUnknown:
		return "UNKNOWN"
	case adapters.AlreadyDone, adapters.AlreadyClaimed:
		return "ALREADY_EXISTS"
	case adapters.TooLarge:
		return "RESOURCE_EXHAUSTED"
	case adapters.UpstreamUnreachable, adapters.StoreUnavailable:
		return "UNAVAILABLE"
	}
	switch refusal.Status {
	case http.StatusForbidden:
		return "PERMISSION_DENIED"
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return "INVALID_ARGUMENT"
	default:
		return "FAILED_PRECONDITION"
	}
}

// ErrorInfo returns the reason and metadata of a refusal's google.rpc.ErrorInfo.
func ErrorInfo(refusal *adapters.Refusal) (reason string, metadata map[string]string) {
	metadata = map[string]string{"code": string(refusal.Code)}
	if refusal.Call != "" {
		metadata["call"] = refusal.Call
	}
	return strings.ToUpper(string(refusal.Code)), metadata
}
