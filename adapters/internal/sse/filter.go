package sse

import (
	"io"

	"github.com/semel-proxy/semel/adapters"
)

// Filter returns a body in which each event has been replaced by the bytes that
// each returns for it: its Raw to leave it, or nil to drop it. Events flow as
// they come. Closing the result closes body.
func Filter(body io.ReadCloser, limits adapters.Limits, each func(Event) []byte) io.ReadCloser {
	return &filter{Closer: body, events: NewReader(body, limits.Parse).Counting(limits.Lease, limits.Lease.Spare), each: each}
}

type filter struct {
	io.Closer
	events *Reader
	each   func(Event) []byte
	ready  []byte
	err    error
}

func (f *filter) Read(into []byte) (int, error) {
	for len(f.ready) == 0 {
		if f.err != nil {
			return 0, f.err
		}
		var event Event
		if event, f.err = f.events.Next(); f.err != nil {
			f.ready = event.Raw
		} else {
			f.ready = f.each(event)
		}
	}
	n := copy(into, f.ready)
	f.ready = f.ready[n:]
	return n, nil
}
