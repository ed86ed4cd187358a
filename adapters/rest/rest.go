// Package rest is the adapter for plain HTTP, with JSON, form, multipart or any
// other bodies, and for the JSON-RPC and GraphQL that ride on it. It accepts
// every request, so it goes last in a list of adapters.
package rest

import (
	"context"
	"errors"
	"net/http"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/wire"
	"github.com/semel-proxy/semel/adapters/jsondoc"
)

const protocol = "rest"

// Adapter decodes plain HTTP.
type Adapter struct{}

var _ adapters.Composer = Adapter{}

// New returns the adapter.
func New() Adapter { return Adapter{} }

// Protocol implements [adapters.Adapter].
func (Adapter) Protocol() string { return protocol }

// Decode implements [adapters.Adapter]. It never returns nil.
func (Adapter) Decode(request *adapters.Request) *adapters.Call {
	call := wire.NewCall(protocol, request)
	call.Codec = codec{wire.Codec{Call: call}}
	if request.State != adapters.Unread {
		decodeBody(call)
		if request.Method == http.MethodPost && !recogniseJSONRPC(call) {
			recogniseGraphQL(call)
		}
	}
	call.Traits = append(call.Traits, traitsOf(call)...)
	return call
}

// Compose implements [adapters.Composer]. The body is JSON, unless the draft
// labels it as a form.
func (a Adapter) Compose(_ context.Context, _ http.RoundTripper, draft adapters.Draft) (*adapters.Call, func(), error) {
	request := (&adapters.Request{
		Method: draft.Method, URL: draft.URL, Host: draft.URL.Host, Header: draft.Header, Limits: draft.Limits,
	}).WithBody(nil)
	if like := draft.Like; like != nil && like.Request.URL.Host == draft.URL.Host {
		request.Host, request.HTTP2 = like.Request.Host, like.Request.HTTP2
	}
	if draft.Body == nil {
		request.Header.Del("Content-Type")
		return a.Decode(request), func() {}, nil
	}
	if request.Header.Get("Content-Type") == "" {
		request.Header.Set("Content-Type", jsonType)
	}
	encode := jsondoc.Marshal
	if mediaType, _ := adapters.MediaType(request.Header); mediaType == formType {
		encode = encodeForm
	}
	body, err := encode(draft.Body)
	if err != nil {
		return nil, nil, err
	}
	return a.Decode(request.WithBody(body)), func() {}, nil
}

type codec struct{ wire.Codec }

func (c codec) Read(response *http.Response, caller *adapters.Caller) (*adapters.Answer, error) {
	answer, err := c.Codec.Read(response, caller)
	if err == nil {
		answer.Relayed = caller.Started() && response.ContentLength < 0 && len(response.Trailer) == 0
	}
	return answer, err
}

func (c codec) Edit(edit adapters.Edit) (*adapters.Call, error) {
	if edit.Body == nil && edit.Query == nil && edit.Header == nil {
		return c.Call, nil
	}
	request := wire.EditHead(c.Call.Request, edit)
	if edit.Body != nil {
		body, err := c.encode(edit.Body)
		if err != nil {
			return nil, err
		}
		request = request.WithBody(body)
		if c.Call.Format == "" && request.Header.Get("Content-Type") == "" {
			request.Header.Set("Content-Type", jsonType)
		}
	}
	return Adapter{}.Decode(request), nil
}

// encode writes a document the way that the call's own body was written.
func (c codec) encode(document any) ([]byte, error) {
	mediaType, _ := adapters.MediaType(c.Call.Request.Header)
	_, wasJSON := c.Call.Request.JSON()
	switch {
	case c.Call.Opaque || isMultipart(mediaType):
		return nil, errors.New("only a JSON or form body can be edited")
	case mediaType == formType && !wasJSON:
		return encodeForm(document)
	default:
		return jsondoc.Marshal(document)
	}
}
