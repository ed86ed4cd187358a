package adapters

import "io"

// Streamer is a [Codec] whose request may be a stream, which its caller keeps
// open while it waits for replies. A stream is never guarded, because reading
// it to its end would wait for ever.
type Streamer interface {
	// Probe reads as much of an [Unread] body as it takes to tell whether it
	// is a stream. It returns the body from its start.
	Probe(body io.ReadCloser) (whole io.ReadCloser, stream bool)
}
