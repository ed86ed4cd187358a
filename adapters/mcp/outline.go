package mcp

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/budget"
	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
)

// A body past the policy's parse limit never reaches Decode. So that such a
// tool call is guarded all the same, the handler, which has seen it, leaves an
// outline in a header. Like all Semel headers, it stops at the sidecar.
const (
	headerOutline = "Semel-Mcp-Outline"
	// outlineFrom is below any useful parse limit.
	outlineFrom = 1 << 10
	// glimpse is how much is read of a message that there is no memory for.
	glimpse = 4 << 10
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

// withGlimpse outlines a tool call by its beginning, where SDKs put its name, so
// that the policy can say whether it may stream. Such a call is never guarded.
func withGlimpse(r *http.Request) *http.Request {
	body := bufio.NewReaderSize(r.Body, glimpse)
	start, _ := body.Peek(glimpse) // an error comes again at its place
	r.Body, r.Header = readCloser{body, r.Body.Close}, r.Header.Clone()

	_ = budget.From(r.Context()).Work(budget.ForWork, func() { // for a decoder's window; that much never fails
		if plain, err := adapters.Decompressor(r.Header, bytes.NewReader(start)); err == nil {
			start, _ = io.ReadAll(io.LimitReader(plain, glimpse)) // it breaks off where the glimpse does
		}
	})

	seen := map[jsontext.Pointer]string{}
	for decoder := jsontext.NewDecoder(bytes.NewReader(start)); ; {
		var err error
		if kind := decoder.PeekKind(); kind == '"' || kind == '0' {
			var value jsontext.Value
			value, err = decoder.ReadValue()
			if _, nth := decoder.StackIndex(decoder.StackDepth()); err == nil && nth%2 == 0 { // not a member's name
				seen[decoder.StackPointer()] = string(value)
			}
		} else {
			_, err = decoder.ReadToken()
		}
		if err != nil {
			break
		}
	}
	if jsonrpc.GetString([]byte(seen["/method"])) == methodCall {
		setGlimpse(r.Header, jsonrpc.ID(seen["/id"]), jsonrpc.GetString([]byte(seen["/params/name"])))
	}
	return r
}

func setGlimpse(header http.Header, id jsonrpc.ID, name string) {
	header.Set(headerOutline, url.Values{"id": {string(id)}, "name": {name}}.Encode())
}

// decodeUnheld decodes a request whose body cannot be had.
func (a *Adapter) decodeUnheld(request *adapters.Request) *adapters.Call {
	c := a.newCodec(request)
	outline, _ := url.ParseQuery(request.Header.Get(headerOutline))
	switch {
	case outline.Get("name") != "" && (outline.Get("id") == "" || jsonrpc.Unmarshal([]byte(outline.Get("id")), &c.message.ID) == nil):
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
