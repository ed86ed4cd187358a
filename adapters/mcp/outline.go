package mcp

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
)

// A body past the policy's parse limit never reaches Decode. So that such a
// tool call is guarded all the same, the handler, which has seen it, leaves an
// outline in a header. Like all Semel headers, it stops at the sidecar.
const (
	headerOutline = "Semel-Mcp-Outline"
	// outlineFrom is below any useful parse limit.
	outlineFrom = 1 << 10
)

func setOutline(header http.Header, message *jsonrpc.Message) {
	if len(message.Params) < outlineFrom {
		return
	}
	params := jsonrpc.Members(message.Params)
	delete(params, "_meta")
	header.Set(headerOutline, url.Values{
		"id":     {string(message.ID)},
		"name":   {jsonrpc.GetString(params["name"])},
		"digest": {digest(jsonrpc.Marshal(params))},
	}.Encode())
}

// decodeUnheld decodes a request whose body cannot be had.
func (a *Adapter) decodeUnheld(request *adapters.Request) *adapters.Call {
	c := a.newCodec(request)
	outline, _ := url.ParseQuery(request.Header.Get(headerOutline))
	switch {
	case outline.Get("name") != "" && jsonrpc.Unmarshal([]byte(outline.Get("id")), &c.message.ID) == nil:
		c.message.Method, c.call.Method = methodCall, methodCall
		c.call.Format, c.call.Extra = formatUnparsed, outline.Get("digest")
		c.setTool(outline.Get("name"))
		return c.call
	case labelled(request.Header):
		return c.malformed(errors.New("the message is past the parse limit, or its content coding is broken"))
	default:
		return nil
	}
}
