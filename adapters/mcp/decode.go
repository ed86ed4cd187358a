package mcp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
	"github.com/semel-proxy/semel/adapters/internal/wire"
)

// codec speaks to the caller of one message.
type codec struct {
	adapter  *Adapter
	call     *adapters.Call
	message  jsonrpc.Message // zero if it could not be read
	revision revision
	tool     *tool // nil if nothing is known of it
	// outlet is shared with the call's edited copies, since they have one caller.
	outlet *outlet
}

// Decode implements [adapters.Adapter].
func (a *Adapter) Decode(request *adapters.Request) *adapters.Call {
	header := request.Header
	switch {
	case request.Method != http.MethodPost && labelled(header):
		return a.newCodec(request).call
	case request.Method != http.MethodPost:
		return nil
	case request.State == adapters.Unread && (labelled(header) || acceptsBoth(header)):
		return a.newCodec(request).call
	case request.State == adapters.Unread:
		return nil
	}

	text, ok := request.Plain()
	if !ok {
		return a.decodeUnheld(request)
	}
	if !labelled(header) && !bytes.Contains(text, []byte(`"jsonrpc"`)) {
		return nil // which spares every plain JSON call a second parse
	}
	if request.Room(2*int64(len(text))+jsonrpc.Weigh(text)) != nil { // for its parameters, and its arguments
		return a.decodeUnheld(request)
	}
	if members, ok := jsonrpc.Split(text); ok {
		return a.decodeBatch(request, members)
	}
	message, err := jsonrpc.Parse(text)
	switch {
	case err == nil && (labelled(header) || recognise(header, message)):
		return a.decodeMessage(request, message)
	case labelled(header):
		c := a.newCodec(request)
		_ = jsonrpc.Unmarshal(jsonrpc.Get(text, "id"), &c.message.ID) // an error can still reach its caller
		return c.malformed(err)
	default:
		return nil
	}
}

// recognise tells MCP from other JSON-RPC when no header does. A2A has
// tasks/get too, and the Language Server Protocol has initialize.
func recognise(header http.Header, message *jsonrpc.Message) bool {
	has := func(path ...string) bool { return jsonrpc.Get(message.Params, path...) != nil }
	switch family, _, _ := strings.Cut(message.Method, "/"); message.Method {
	case methodCall, methodList, "resources/list", "resources/read", "resources/templates/list",
		"resources/subscribe", "resources/unsubscribe", "prompts/list", "prompts/get", "completion/complete",
		"logging/setLevel", "server/discover", "subscriptions/listen", "notifications/initialized",
		methodCancelled, "notifications/progress", "notifications/roots/list_changed":
		return true
	case methodInitialize:
		return has("protocolVersion") && (has("clientInfo") || acceptsBoth(header))
	case "", "ping":
		return acceptsBoth(header)
	default:
		return family == "tasks" && has("taskId") && strings.Count(message.Method, "/") == 1 || has("_meta", metaRevision)
	}
}

func (a *Adapter) newCodec(request *adapters.Request) *codec {
	c := &codec{adapter: a, call: wire.NewCall(protocol, request), revision: revisionOf(request.Header, nil), outlet: new(outlet)}
	c.call.Codec = c
	return c
}

func (c *codec) malformed(cause error) *adapters.Call {
	c.call.Malformed, c.call.Opaque = cause, true
	return c.call
}

// decodeBatch takes a batch that was left whole, as one with no tool call is.
func (a *Adapter) decodeBatch(request *adapters.Request, members []json.RawMessage) *adapters.Call {
	ours := labelled(request.Header) || slices.ContainsFunc(members, func(text json.RawMessage) bool {
		message, err := jsonrpc.Parse(text)
		return err == nil && recognise(request.Header, message)
	})
	if !ours {
		return nil
	}
	c := a.newCodec(request)
	if slices.ContainsFunc(members, isToolCall) {
		return c.malformed(errors.New("a batch with tool calls in it could not be taken apart"))
	}
	c.call.Method, c.call.Opaque = "batch", true
	return c.call
}

func isToolCall(text json.RawMessage) bool { return jsonrpc.GetString(text, "method") == methodCall }

func (a *Adapter) decodeMessage(request *adapters.Request, message *jsonrpc.Message) *adapters.Call {
	c := a.newCodec(request)
	c.message, c.revision = *message, revisionOf(request.Header, message.Params)
	call := c.call
	call.Method = cmp.Or(message.Method, "response")
	if !message.IsRequest() {
		call.Traits, call.Opaque = []adapters.Trait{adapters.TraitNotification}, true
		return call
	}

	params := jsonrpc.Members(message.Params)
	call.Baggage = jsonrpc.GetString(params["_meta"], "baggage")
	// These say how a call is carried out, and not what it asks for.
	for _, name := range []string{"_meta", "task", "inputResponses", "requestState"} {
		delete(params, name)
	}
	if message.Method != methodCall {
		c.setBody(jsonrpc.Marshal(params))
		return call
	}

	name := jsonrpc.GetString(params["name"])
	if name == "" {
		return c.malformed(errors.New("tools/call names no tool"))
	}
	c.setTool(name)
	arguments := params["arguments"]
	if arguments == nil || string(arguments) == "null" {
		arguments = json.RawMessage("{}")
	}
	c.setBody(arguments)
	delete(params, "name")
	delete(params, "arguments")
	if len(params) > 0 {
		call.Extra = []any{call.Extra, digest(jsonrpc.Marshal(params))}
	}
	return call
}

func (c *codec) setTool(name string) {
	request := c.call.Request
	c.call.Name, c.call.Traits = name, []adapters.Trait{adapters.TraitProcedure}
	if c.tool = c.adapter.catalog.tool(viewOf(request.URL, request.Header, c.revision), name); c.tool != nil {
		c.call.Traits = append(c.call.Traits, c.tool.traits...)
		c.call.Defaults = c.tool.defaults
	}
}

// setBody compares what does not parse by its text. The request's own bytes
// would not do, because they hold the id.
func (c *codec) setBody(text json.RawMessage) {
	var err error
	if c.call.Body, err = c.call.Request.Parse(text); err != nil {
		c.call.Body, c.call.Format, c.call.Extra = nil, formatUnparsed, digest(text)
	}
}

const formatUnparsed = "unparsed"
