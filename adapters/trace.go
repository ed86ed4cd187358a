package adapters

import (
	"context"
	"errors"
)

// ErrUnsent is wrapped by the error of a [Wrapper]'s transport when no byte of
// the request has left.
var ErrUnsent = errors.New("the request was not sent")

// Trace lets a [Wrapper] follow one request through the pipeline. Either method
// may be called more than once, and must not block.
type Trace interface {
	// Guarded says that the call goes on even if its caller gives up.
	Guarded()
	// Waiting says that the call waits for another one.
	Waiting()
}

type traceKey struct{}

// WithTrace returns the context of a request that is to be followed.
func WithTrace(ctx context.Context, trace Trace) context.Context {
	return context.WithValue(ctx, traceKey{}, trace)
}

// TraceOf returns a request's trace, or one that does nothing.
func TraceOf(ctx context.Context) Trace {
	if trace, ok := ctx.Value(traceKey{}).(Trace); ok {
		return trace
	}
	return untraced{}
}

type untraced struct{}

func (untraced) Guarded() {}
func (untraced) Waiting() {}
