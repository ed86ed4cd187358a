package mcp

import (
	"errors"
	"fmt"
	"io"
	"net/http"
)

// inProcess is a transport that calls a handler, and streams what it writes.
type inProcess struct{ handler http.Handler }

func (p inProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	reader, writer := io.Pipe()
	w := &pipeResponse{header: http.Header{}, body: writer, head: make(chan *http.Response, 1)}
	ended := make(chan error, 1)
	go func() {
		var err error
		defer func() {
			// As in net/http, a panic is how a handler breaks off its reply.
			if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // a panic's value is not wrapped
				err = errors.New("the reply broke off")
			} else if cause != nil {
				err = fmt.Errorf("panic: %v", cause)
			}
			_ = writer.CloseWithError(err)
			ended <- err
			close(w.head)
		}()
		p.handler.ServeHTTP(w, request)
		w.WriteHeader(http.StatusOK)
	}()

	response, ok := <-w.head
	if !ok {
		return nil, <-ended
	}
	response.Request, response.Body = request, reader
	return response, nil
}

type pipeResponse struct {
	header  http.Header
	body    *io.PipeWriter
	head    chan *http.Response
	started bool
}

func (w *pipeResponse) Header() http.Header { return w.header }

func (w *pipeResponse) WriteHeader(status int) {
	if !w.started && status >= http.StatusOK {
		w.started = true
		w.head <- &http.Response{StatusCode: status, Header: w.header.Clone(), ContentLength: -1}
	}
}

func (w *pipeResponse) Write(part []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.body.Write(part)
}

func (w *pipeResponse) Flush() { w.WriteHeader(http.StatusOK) }
