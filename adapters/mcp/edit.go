package mcp

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
	"github.com/semel-proxy/semel/adapters/internal/wire"
)

// Edit implements [adapters.Codec]. A key or a task goes in _meta and never
// among the arguments, which a server checks against the tool's schema.
func (c *codec) Edit(edit adapters.Edit) (*adapters.Call, error) {
	if edit.Body != nil && (c.call.Body == nil || c.message.Method != methodCall) {
		return nil, errors.New("only the arguments of a tool call can be edited, and only if they parse")
	}
	if c.message.Method != methodCall || adapters.Signed(c.call.Request.Header, c.call.Query) {
		edit.Key, edit.Task = "", ""
	}
	if edit.Body == nil && edit.Query == nil && edit.Header == nil && edit.Key == "" && edit.Task == "" {
		return c.call, nil
	}

	request := wire.EditHead(c.call.Request, edit)
	if edit.Task != "" {
		request.Header.Set("Baggage", wire.WithTask(strings.Join(request.Header["Baggage"], ","), edit.Task))
	}
	params := c.message.Params
	if params == nil || edit.Body == nil && edit.Key == "" && edit.Task == "" {
		return c.derive(request), nil
	}
	if edit.Body != nil {
		params = jsonrpc.Set(params, jsonrpc.Marshal(edit.Body), "arguments")
		if c.revision >= stateless {
			c.tool.mirror(request.Header, edit.Body)
		}
	}
	if edit.Key != "" {
		params = jsonrpc.Set(params, jsonrpc.Marshal(edit.Key), "_meta", metaKey)
	}
	if edit.Task != "" {
		params = jsonrpc.Set(params, jsonrpc.Marshal(wire.WithTask(c.call.Baggage, edit.Task)), "_meta", "baggage")
	}
	return c.withParams(request, params), nil
}

// Resend implements [adapters.Resender]. The arguments and the key are the
// first call's. The id, the session and the progress token are this caller's.
func (c *codec) Resend(first *adapters.Call) (*adapters.Call, error) {
	earlier, ok := first.Codec.(*codec)
	if !ok || first.Method != c.call.Method || first.Name != c.call.Name || first.Body == nil || c.call.Body == nil {
		return nil, errors.New("the earlier call cannot be made again over this connection")
	}
	request, params := c.call.Request.Clone(), c.message.Params
	for _, path := range [][]string{{"arguments"}, {"_meta", metaKey}} {
		params = jsonrpc.Set(params, jsonrpc.Get(earlier.message.Params, path...), path...)
	}
	if key := first.Request.Header["Idempotency-Key"]; key != nil {
		request.Header["Idempotency-Key"] = key
	}
	if c.revision >= stateless {
		c.tool.mirror(request.Header, first.Body)
	}
	return c.withParams(request, params), nil
}

func (c *codec) withParams(request *adapters.Request, params json.RawMessage) *adapters.Call {
	text, _ := c.call.Request.Plain()
	return c.derive(request.WithBody(jsonrpc.Set(text, params, "params")))
}

// derive decodes a changed copy of the call's request.
func (c *codec) derive(request *adapters.Request) *adapters.Call {
	call := c.adapter.Decode(request)
	call.Codec.(*codec).outlet = c.outlet
	return call
}

// mirror brings the headers that repeat arguments into line with them.
func (t *tool) mirror(header http.Header, arguments any) {
	if t == nil {
		return
	}
	for _, m := range t.mirrors {
		switch value := lookUp(arguments, m.path).(type) {
		case string:
			header.Set(m.header, headerText(value))
		case bool:
			header.Set(m.header, strconv.FormatBool(value))
		case json.Number:
			integer, _ := value.Float64() // only integers that fit one may be mirrored
			header.Set(m.header, strconv.FormatFloat(integer, 'f', -1, 64))
		default:
			header.Del(m.header)
		}
	}
}

// headerText wraps a value that a header could not carry as it is.
func headerText(value string) string {
	const opening, closing = "=?base64?", "?="
	unfit := strings.ContainsFunc(value, func(c rune) bool { return c < ' ' || c > '~' }) ||
		strings.TrimSpace(value) != value ||
		strings.HasPrefix(value, opening) && strings.HasSuffix(value, closing)
	if !unfit {
		return value
	}
	return opening + base64.StdEncoding.EncodeToString([]byte(value)) + closing
}
