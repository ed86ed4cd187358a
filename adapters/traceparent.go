package adapters

// TraceCarrier is a [Codec] whose messages can hold W3C trace context.
type TraceCarrier interface {
	// TraceContext returns the message's traceparent and tracestate, if any.
	TraceContext() (parent, state string)
}

// TraceContext returns the W3C trace context that the call came with. A
// message's own wins, since one HTTP request may carry many.
func (c *Call) TraceContext() (parent, state string) {
	if carrier, ok := c.Codec.(TraceCarrier); ok {
		if parent, state = carrier.TraceContext(); parent != "" {
			return parent, state
		}
	}
	return c.Request.Header.Get("Traceparent"), c.Request.Header.Get("Tracestate")
}
