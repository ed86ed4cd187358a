package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
	"github.com/semel-proxy/semel/adapters/internal/sse"
)

// client sends requests of Semel's own to one server, within one session.
type client struct {
	transport http.RoundTripper
	url       *url.URL
	host      string
	header    http.Header
	revision  revision
}

// newClient returns a client that speaks as the sender of these headers does.
func newClient(transport http.RoundTripper, target *url.URL, host string, header http.Header, spoken revision) *client {
	header = standingHeaders(header)
	header.Set("Content-Type", jsonType)
	header.Set("Accept", jsonType+", "+sse.MediaType)
	return &client{transport: transport, url: target, host: host, header: header, revision: spoken}
}

// standingHeaders returns a request's headers less those about that one message.
func standingHeaders(header http.Header) http.Header {
	standing := http.Header{}
	for name, values := range header {
		switch name {
		case headerMethod, headerName, headerOutline, headerLastEvent, "Idempotency-Key", "Accept-Encoding", "Expect":
		default:
			if !strings.HasPrefix(name, headerParamPrefix) && !strings.HasPrefix(name, "Content-") {
				standing[name] = values
			}
		}
	}
	return standing
}

// prepare returns the headers and body of a message in the client's revision.
func (c *client) prepare(id jsonrpc.ID, method string, params map[string]any) (http.Header, []byte) {
	header := c.header.Clone()
	if c.revision >= stateless {
		header.Set(headerRevision, string(c.revision))
		header.Set(headerMethod, method)
		params = maps.Clone(params)
		params["_meta"] = map[string]any{metaRevision: c.revision, metaCapabilities: map[string]any{}}
	}
	return header, jsonrpc.Message{ID: id, Method: method, Params: jsonrpc.Marshal(params)}.Encode()
}

func (c *client) send(ctx context.Context, method string, header http.Header, body []byte) (*http.Response, error) {
	request := &http.Request{Method: method, URL: c.url, Host: c.host, Header: header, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1}
	return c.transport.RoundTrip(withBody(ctx, request, body))
}

// ask returns a request's result, and the headers that it came with.
func (c *client) ask(ctx context.Context, method string, params map[string]any) (json.RawMessage, http.Header, error) {
	id := ownID()
	header, body := c.prepare(id, method, params)
	response, err := c.send(ctx, http.MethodPost, header, body)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()

	var answer *jsonrpc.Message
	_, err = readMessages(response, func(text []byte) bool {
		if message, err := jsonrpc.Parse(text); err == nil && message.Answers(id) {
			answer = message
		}
		return answer == nil
	})
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("%s: %w", method, err)
	case answer == nil:
		return nil, nil, fmt.Errorf("%s: HTTP %d with no response in it", method, response.StatusCode)
	case answer.Error != nil:
		return nil, nil, fmt.Errorf("%s: error %d: %s", method, answer.Error.Code, answer.Error.Message)
	default:
		return answer.Result, response.Header, nil
	}
}

// withBody returns a copy of a request that has a plain body of its own.
func withBody(ctx context.Context, request *http.Request, body []byte) *http.Request {
	request = request.Clone(ctx)
	adapters.DropBodyHeaders(request.Header)
	request.Body, request.ContentLength, request.GetBody, request.TransferEncoding = http.NoBody, int64(len(body)), nil, nil
	if len(body) > 0 {
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	return request
}

var errTooLarge = fmt.Errorf("the message is larger than %d MiB", maxMessage>>20)

// readMessages gives each message of a successful reply to each, for as long as
// that returns true. Of a reply that is not a stream, it returns the body.
func readMessages(response *http.Response, each func(text []byte) bool) ([]byte, error) {
	body, err := adapters.Decompressor(response.Header, response.Body)
	if err != nil {
		return nil, err
	}
	if !isStream(response) {
		text, err := io.ReadAll(io.LimitReader(body, maxMessage+1))
		if len(text) > maxMessage {
			return nil, errTooLarge
		}
		if err == nil && response.StatusCode == http.StatusOK && len(text) > 0 {
			each(text)
		}
		return text, err
	}
	for events := sse.NewReader(body, maxMessage); ; {
		event, err := events.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil, nil
		case err != nil:
			return nil, err
		case event.Oversize:
			return nil, errTooLarge
		case carriesMessage(event) && !each(event.Data):
			return nil, nil
		}
	}
}

func isStream(response *http.Response) bool {
	return response.StatusCode == http.StatusOK && sse.Is(response.Header)
}

// carriesMessage reports whether a client would look for a message in an event.
func carriesMessage(event sse.Event) bool {
	return len(event.Data) > 0 && (event.Name == "" || event.Name == "message")
}
