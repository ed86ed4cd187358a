package wire

import (
	"io"
	"net/http"

	"github.com/semel-proxy/semel/adapters"
)

// Uncompress makes a reply that is read in parts a plain one, headers and all.
func Uncompress(response *http.Response) error {
	if len(response.Header["Content-Encoding"]) == 0 {
		return nil
	}
	plain, err := adapters.Decompressor(response.Header, response.Body)
	if err != nil {
		return err
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{plain, response.Body}
	response.ContentLength = -1
	adapters.DropBodyHeaders(response.Header)
	return nil
}

// WhileListening returns a writer that fails once the caller has gone, for a
// stream that is of no use to anyone else.
func WhileListening(caller *adapters.Caller) io.Writer { return listening{caller} }

type listening struct{ caller *adapters.Caller }

func (l listening) Write(part []byte) (int, error) {
	if l.caller.Lost() {
		return 0, io.ErrClosedPipe
	}
	return l.caller.Write(part)
}

// Relay passes the early parts of a reply on to its caller, and keeps them up
// to a limit. A caller that is to get the reply whole gets nothing before
// [Relay.Start], unless the reply outgrows the limit.
type Relay struct {
	response *http.Response
	caller   *adapters.Caller
	limit    int64

	kept       []byte
	overflowed bool
	started    bool
}

// NewRelay sends the reply's headers, if the caller may have them.
func NewRelay(response *http.Response, caller *adapters.Caller, limit int64) *Relay {
	relay := &Relay{response: response, caller: caller, limit: limit}
	if !caller.Whole {
		relay.Start()
	}
	return relay
}

// Write never fails.
func (r *Relay) Write(part []byte) (int, error) {
	if !r.overflowed && int64(len(r.kept)+len(part)) > r.limit {
		r.Start()
		r.kept, r.overflowed = nil, true
	}
	if !r.overflowed {
		r.kept = append(r.kept, part...)
	}
	if r.started {
		return r.caller.Write(part)
	}
	return len(part), nil
}

// Kept returns all that was written, or nil once it has overflowed.
func (r *Relay) Kept() []byte { return r.kept }

// Overflowed reports whether more was written than the limit.
func (r *Relay) Overflowed() bool { return r.overflowed }

// Start gives the caller all that it has not had yet.
func (r *Relay) Start() {
	if !r.started {
		r.started = true
		r.caller.Start(r.response.StatusCode, r.response.Header)
		_, _ = r.caller.Write(r.kept)
	}
}

// Finish ends the reply with its trailers.
func (r *Relay) Finish() {
	r.Start()
	r.caller.SetTrailer(r.response.Trailer)
}
