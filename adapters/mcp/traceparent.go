package mcp

import (
	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
)

var _ adapters.TraceCarrier = (*codec)(nil)

// TraceContext reads _meta, which over stdio is the only place for it.
func (c *codec) TraceContext() (parent, state string) {
	meta := jsonrpc.Get(c.message.Params, "_meta")
	return jsonrpc.GetString(meta, "traceparent"), jsonrpc.GetString(meta, "tracestate")
}
