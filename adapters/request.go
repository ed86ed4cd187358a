package adapters

import (
	"bytes"
	"crypto/sha256"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"

	"github.com/semel-proxy/semel/adapters/jsondoc"
)

// Limits bound what an adapter reads into memory, of a request or a reply.
type Limits struct {
	Parse int64 // bytes, before and after decompression
	Depth int   // levels of nesting
}

// BodyState says how much of a request's body is at hand.
type BodyState int

// The states of a request's body.
const (
	Held     BodyState = iota // all of it is in [Request.Body]
	Unread                    // nobody has needed it yet
	Oversize                  // it is past the parse limit
)

// Request is an HTTP request that can be read, and sent, more than once. It
// belongs to one goroutine at a time.
type Request struct {
	Method  string
	URL     *url.URL // absolute: where the request goes
	Host    string   // the Host header
	Header  http.Header
	Trailer http.Header
	HTTP2   bool // it arrived over HTTP/2
	Limits  Limits

	State BodyState
	Body  []byte // as it was sent
	Spool *Spool // an Oversize body, once the call is known to be guarded

	plain    lazy[[]byte]
	document lazy[any]
}

// Spool is a body that is kept on disk.
type Spool struct {
	Data   io.ReaderAt
	Size   int64
	Digest [sha256.Size]byte
}

// Plain returns a held body without its content coding. It reports false if
// the coding is unknown or broken, or the result is past the parse limit.
func (r *Request) Plain() ([]byte, bool) {
	return r.plain.get(func() ([]byte, bool) {
		if r.State != Held {
			return nil, false
		}
		plain, err := Decompress(r.Header, r.Body, r.Limits.Parse)
		return plain, err == nil
	})
}

// JSON returns the body as a jsondoc value, however it is labelled. All
// adapters share the value, so none may change it.
func (r *Request) JSON() (any, bool) {
	return r.document.get(func() (any, bool) {
		plain, ok := r.Plain()
		if !ok || len(plain) == 0 {
			return nil, false
		}
		document, err := jsondoc.Parse(plain, r.Limits.Depth)
		return document, err == nil
	})
}

// Open returns the body as it was sent, from its start, and its size.
func (r *Request) Open() (io.Reader, int64) {
	if r.Spool != nil {
		return io.NewSectionReader(r.Spool.Data, 0, r.Spool.Size), r.Spool.Size
	}
	return bytes.NewReader(r.Body), int64(len(r.Body))
}

// Digest returns the SHA-256 of the body as it was sent.
func (r *Request) Digest() [sha256.Size]byte {
	if r.Spool != nil {
		return r.Spool.Digest
	}
	return sha256.Sum256(r.Body)
}

// Clone returns a copy whose URL and headers may be changed.
func (r *Request) Clone() *Request {
	clone := *r
	target := *r.URL
	clone.URL, clone.Header = &target, r.Header.Clone()
	if clone.Header == nil {
		clone.Header = http.Header{}
	}
	return &clone
}

// WithBody returns a copy that holds another, uncompressed body.
func (r *Request) WithBody(body []byte) *Request {
	clone := r.Clone()
	clone.State, clone.Body, clone.Spool = Held, body, nil
	clone.plain, clone.document = lazy[[]byte]{}, lazy[any]{}
	DropBodyHeaders(clone.Header)
	return clone
}

// DropBodyHeaders removes the headers that describe a body's exact bytes.
func DropBodyHeaders(header http.Header) {
	for _, name := range []string{"Content-Length", "Content-Encoding", "Content-Md5", "Content-Digest", "Repr-Digest", "Digest"} {
		delete(header, name)
	}
}

// MediaType returns a message's media type in lower case, and its parameters.
func MediaType(header http.Header) (string, map[string]string) {
	label := header.Get("Content-Type")
	if !strings.Contains(label, ";") {
		return strings.ToLower(strings.TrimSpace(label)), nil
	}
	mediaType, params, err := mime.ParseMediaType(label)
	if err != nil {
		return label, nil
	}
	return mediaType, params
}

type lazy[T any] struct {
	value    T
	ok, done bool
}

func (l *lazy[T]) get(compute func() (T, bool)) (T, bool) {
	if !l.done {
		l.value, l.ok = compute()
		l.done = true
	}
	return l.value, l.ok
}
