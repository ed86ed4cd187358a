package mcp

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/budget"
	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
	"github.com/semel-proxy/semel/adapters/internal/sse"
)

// maxEndpointEvent bounds what is held of a stream that may not be MCP at all.
const maxEndpointEvent = 4 << 10

// openedKey is for a channel on which Semel's own client hears of its link.
type openedKey struct{}

// legacyStream is the standing GET of the HTTP+SSE transport. Nothing tells it
// from any other event stream but its first event, which names an endpoint.
type legacyStream struct {
	transport *transport
	request   *http.Request
	client    *io.PipeWriter
	left      context.Context // done once the client has left
}

// openStream sends a GET whose stream, if it turns out to be MCP, must be able to
// outlast its client: a guarded call's response may still be on its way.
func (t *transport) openStream(request *http.Request) (*http.Response, error) {
	upstream, disconnect := context.WithCancel(context.WithoutCancel(request.Context()))
	left, leave := context.WithCancel(request.Context())
	detach := context.AfterFunc(left, disconnect)

	response, err := t.next.RoundTrip(request.WithContext(upstream))
	if err != nil {
		leave()
		return nil, err
	}
	body := response.Body
	if !isStream(response) || len(response.Header["Content-Encoding"]) > 0 {
		response.Body = readCloser{body, func() error { defer leave(); return body.Close() }}
		return response, nil
	}

	reader, writer := io.Pipe()
	context.AfterFunc(left, func() { _ = writer.CloseWithError(left.Err()) })
	response.Body = readCloser{reader, func() error { leave(); return nil }}
	stream := &legacyStream{transport: t, request: request, client: writer, left: left}
	go func() {
		defer disconnect()
		defer body.Close()
		_ = writer.CloseWithError(stream.pump(bufio.NewReader(body), func(l *link) {
			if detach() {
				context.AfterFunc(left, func() { l.desert(upstream); disconnect() })
			}
		}))
	}()
	return response, nil
}

// pump copies the stream to the client, through a link if it is MCP.
func (s *legacyStream) pump(body *bufio.Reader, opened func(*link)) error {
	for head := sse.NewReader(body, maxEndpointEvent); ; {
		event, err := head.Next()
		if l := s.linkFor(&event); l != nil {
			opened(l)
			defer l.close()
			_, _ = s.client.Write(event.Raw)
			return s.sort(sse.NewReader(body, maxMessage), l)
		}
		if _, lost := s.client.Write(event.Raw); err != nil || lost != nil {
			return errors.Join(ignoreEOF(err), lost)
		}
		if event.Data != nil || event.Oversize {
			_, err := io.Copy(s.client, body)
			return err
		}
	}
}

func (s *legacyStream) sort(events *sse.Reader, l *link) error {
	for {
		event, err := events.Next()
		if err != nil {
			return ignoreEOF(err)
		}
		if event.Oversize {
			return errTooLarge
		}
		if message, err := jsonrpc.Parse(event.Data); err != nil || !carriesMessage(event) || l.receive(message, event.Data) {
			_, _ = s.client.Write(event.Raw)
		}
	}
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// linkFor opens a link if the event names an endpoint. It changes an event whose
// endpoint would lead the client past the sidecar, or astray.
func (s *legacyStream) linkFor(event *sse.Event) *link {
	if event.Name != "endpoint" {
		return nil
	}
	named, err := url.Parse(strings.TrimSpace(string(event.Data)))
	if err != nil {
		return nil
	}
	endpoint := s.request.URL.ResolveReference(named)
	if named.Host != "" && named.Host == s.request.Host {
		endpoint.Host = s.request.URL.Host
	}
	if origin(endpoint) != origin(s.request.URL) {
		return nil // clients refuse it too
	}

	a := s.transport.adapter
	l := a.newLink(s.left, s.request.URL, s.request.Host)
	l.toClient = func(text []byte) { _, _ = s.client.Write(messageEvent("", text).Raw) }
	l.toServer = s.poster(endpoint) //nolint:bodyclose // a function, and no response yet
	for name, values := range s.request.Header {
		if identifies(name) {
			l.credentials[name] = values
		}
	}
	a.links.add(l, endpoint)

	ctx := s.request.Context()
	if own, ok := ctx.Value(openedKey{}).(chan *link); ok {
		own <- l
	} else if front, ok := adapters.FrontOf(ctx); ok && (named.Host != "" || strings.Trim(front.Upstream.Path, "/") != "") {
		event.Raw = sse.Event{Name: event.Name, Data: []byte("?" + linkParameter + "=" + l.name)}.Encode()
	}
	return l
}

func (s *legacyStream) poster(endpoint *url.URL) func(context.Context, http.Header, []byte) (*http.Response, error) {
	server := &client{transport: s.transport.next, url: endpoint, host: s.request.Host}
	return func(ctx context.Context, header http.Header, text []byte) (*http.Response, error) {
		header = header.Clone()
		header.Del(headerSession)
		response, err := server.send(ctx, http.MethodPost, header, text)
		if err != nil || response.StatusCode >= http.StatusMultipleChoices {
			return response, err
		}
		_, _ = io.CopyN(io.Discard, response.Body, maxEndpointEvent)
		_ = response.Body.Close()
		return nil, nil
	}
}

// serveLegacyPost accepts a message as soon as the server has, or the ledger has
// made it wait. Its reply follows on the client's own stream.
func (h *handler) serveLegacyPost(w http.ResponseWriter, r *http.Request, l *link, text []byte) {
	reply := &adapters.Reply{Status: http.StatusAccepted}
	lease := budget.From(r.Context())
	lease.Retain()
	serve := func(w http.ResponseWriter, r *http.Request) {
		defer lease.Release()
		h.serveText(w, r, text)
	}
	if failed := l.serve(r.Context(), http.HandlerFunc(serve), r.Header, text); failed != nil {
		reply = failed.failure
	}
	adapters.NewCaller(w).Send(reply)
}
