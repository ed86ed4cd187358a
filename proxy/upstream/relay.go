package upstream

import (
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"sync"
	"sync/atomic"

	"github.com/semel-proxy/semel/adapters"
)

// Relay streams a request to its upstream and the reply back, with no deadline,
// for as long as the caller listens. The head comes from request, and so does
// the body if it was read; otherwise that comes from r.
//
// If inspect is not nil, it sees the response first and may change it. An error
// means that no reply has been started. A reply that breaks off panics with
// [http.ErrAbortHandler], which cuts the caller's connection in turn.
func Relay(transport http.RoundTripper, w http.ResponseWriter, r *http.Request, request *adapters.Request, inspect func(*http.Response)) (err error) {
	r = r.WithContext(r.Context())
	r.URL, r.Host, r.Header = request.URL, request.Host, request.Header
	var flowing *duplexBody
	if request.State == adapters.Held || request.Spool != nil {
		body, size := request.Open()
		r.Body = io.NopCloser(body)
		if len(r.Trailer) == 0 {
			r.ContentLength, r.TransferEncoding = size, nil
		}
	} else if r.ProtoMajor == 1 && r.ContentLength != 0 {
		// Or net/http would close the body under the transport as the reply starts.
		_ = http.NewResponseController(w).EnableFullDuplex() // a writer without it has no such habit
		flowing = &duplexBody{ReadCloser: r.Body}
		r.Body = flowing
	}

	proxy := httputil.ReverseProxy{
		Transport:    transport,
		Rewrite:      keepAsSent,
		BufferPool:   buffers{},
		ErrorLog:     silence,
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, cause error) { err = cause },
		ModifyResponse: func(response *http.Response) error {
			flowing.beforeReply(w)
			if inspect != nil {
				inspect(response)
			}
			if _, labelled := response.Header["Content-Type"]; !labelled {
				w.Header()["Content-Type"] = nil // or net/http would guess one
			}
			return nil
		},
	}
	proxy.ServeHTTP(w, r)
	if err != nil {
		flowing.beforeReply(w)
	}
	return err
}

// duplexBody is an HTTP/1 request body that may still be flowing when its reply starts.
type duplexBody struct {
	io.ReadCloser
	ended atomic.Bool
}

func (b *duplexBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF {
		b.ended.Store(true)
	}
	return n, err
}

// beforeReply gives up the connection unless the body has ended. In full duplex
// net/http panics on the request that follows a body left unread.
func (b *duplexBody) beforeReply(w http.ResponseWriter) {
	if b != nil && !b.ended.Load() {
		w.Header().Set("Connection", "close")
	}
}

// keepAsSent puts back what ReverseProxy takes out of a request.
func keepAsSent(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	r.Out.Trailer = r.In.Trailer // filled in only once the body has been read
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := r.In.Header[name]; ok {
			r.Out.Header[name] = values
		}
	}
	dropOwn(r.Out.Header)
}

// silence takes ReverseProxy's complaints about callers that hang up.
var silence = log.New(io.Discard, "", 0)

const bufferSize = 32 << 10

var bufferPool = sync.Pool{New: func() any { return new([bufferSize]byte) }}

type buffers struct{}

func (buffers) Get() []byte       { return bufferPool.Get().(*[bufferSize]byte)[:] }
func (buffers) Put(buffer []byte) { bufferPool.Put((*[bufferSize]byte)(buffer)) }
