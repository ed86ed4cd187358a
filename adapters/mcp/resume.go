package mcp

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/sse"
	"github.com/semel-proxy/semel/adapters/internal/wire"
)

const (
	// defaultRetry is the pause before resuming, if the server names none.
	defaultRetry = 250 * time.Millisecond
	// maxResumeFailures is how often in a row resuming may fail.
	maxResumeFailures = 4
	// endOfStream is how long a server has to end a stream after its response.
	// Reading that far lets the connection be used again.
	endOfStream = 50 * time.Millisecond
)

// events reads the stream that answers one request, across all the connections
// that it takes. Semel resumes it rather than the caller, because the outcome
// must reach the ledger even if the caller never comes back for it.
type events struct {
	origin    *http.Request
	limits    adapters.Limits
	resumable bool

	body   io.ReadCloser
	reader *sse.Reader
	lastID string
	retry  time.Duration
}

func openEvents(response *http.Response, limits adapters.Limits, resumable bool) (*events, error) {
	e := &events{origin: response.Request, limits: limits, resumable: resumable}
	return e, e.readFrom(response)
}

func (e *events) readFrom(response *http.Response) error {
	plain, err := adapters.Decompressor(response.Header, response.Body)
	e.body, e.reader = response.Body, wire.Events(plain, e.limits)
	return err
}

func (e *events) next() (sse.Event, error) {
	event, err := e.reader.Next()
	e.lastID, e.retry = cmp.Or(event.ID, e.lastID), cmp.Or(event.Retry, e.retry)
	return event, err
}

// resume carries on after the stream has ended, for the reason given.
func (e *events) resume(cause error) error {
	if errors.Is(cause, io.EOF) {
		cause = errors.New("the stream ended before its response")
	}
	transport := upstreamOf(e.origin)
	if !e.resumable || e.lastID == "" || transport == nil {
		return cause
	}
	_ = e.body.Close()

	ctx := e.origin.Context()
	request := withBody(ctx, e.origin, nil)
	request.Method, request.Header = http.MethodGet, standingHeaders(e.origin.Header)
	request.Header.Set("Accept", sse.MediaType)
	request.Header.Set(headerLastEvent, e.lastID)

	var err error
	for failures := range maxResumeFailures {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(max(e.retry, defaultRetry<<failures)):
		}
		var response *http.Response
		if response, err = transport.RoundTrip(request); err != nil {
			continue
		}
		if isStream(response) {
			return e.readFrom(response)
		}
		_ = response.Body.Close()
		err = fmt.Errorf("HTTP %d", response.StatusCode)
		// A 409 says that the server has yet to notice the old connection's end.
		if response.StatusCode < 500 && response.StatusCode != http.StatusConflict {
			break
		}
	}
	return fmt.Errorf("%w, and could not be resumed: %w", cause, err)
}

// finish lets go of the connection.
func (e *events) finish() {
	body := e.body
	timer := time.AfterFunc(endOfStream, func() { _ = body.Close() })
	_, _ = io.Copy(io.Discard, body)
	if timer.Stop() {
		_ = body.Close()
	}
}
