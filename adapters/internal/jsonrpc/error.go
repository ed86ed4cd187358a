package jsonrpc

import (
	"encoding/json"

	"github.com/semel-proxy/semel/adapters"
)

// The codes that JSON-RPC itself defines.
const (
	ParseError     = -32700
	InvalidRequest = -32600
	MethodNotFound = -32601
	InvalidParams  = -32602
	InternalError  = -32603
)

// Error is the error member of a response.
type Error struct {
	Code    int64           `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitzero"`
}

// Outcome is Failed for the codes by which a server turns a request away
// before it runs, and Unknown for all others.
func (e *Error) Outcome() adapters.Outcome {
	switch e.Code {
	case ParseError, InvalidRequest, MethodNotFound, InvalidParams:
		return adapters.Failed
	default:
		return adapters.Unknown
	}
}
