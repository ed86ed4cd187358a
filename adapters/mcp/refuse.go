package mcp

import (
	"encoding/json"
	"fmt"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
	"github.com/semel-proxy/semel/adapters/internal/wire"
)

// Refuse implements [adapters.Codec]. Only a 200 with the caller's own id leaves
// every client alive, and only a tool's error is sure to reach the model.
func (c *codec) Refuse(caller *adapters.Caller, refusal *adapters.Refusal) {
	message := jsonrpc.Message{ID: c.message.ID}
	text := fmt.Sprintf("%s (%s). %s", refusal.Title(), refusal.Code, refusal.Detail)
	switch {
	case c.message.ID == "" && c.call.Malformed == nil, c.call.Has(adapters.TraitNotification):
		wire.SendProblem(caller, refusal) // there is no request to answer
		return
	case c.message.Method == methodCall && c.call.Malformed == nil && !c.wantsTask():
		if len(refusal.Members) > 0 {
			text += "\n" + string(jsonrpc.Marshal(refusal.Members))
		}
		// No structured content: clients check it against the tool's schema even in an error.
		result := c.complete(map[string]json.RawMessage{
			"content": jsonrpc.Marshal([]any{textBlock(text)}),
			"isError": json.RawMessage("true"),
		})
		message.Result = withMarks(result, adapters.Refused, refusal.Call, refusal.Code)
	default:
		// The HTTP status is outside the range of codes that JSON-RPC and MCP reserve.
		message.Error = &jsonrpc.Error{Code: int64(refusal.Status), Message: text, Data: jsonrpc.Marshal(wire.Problem(refusal))}
		if c.call.Malformed != nil {
			message.Error.Code = jsonrpc.InvalidRequest
		}
	}
	c.outlet.send(caller, nil, "", message.Encode())
}
