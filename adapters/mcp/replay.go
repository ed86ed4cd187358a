package mcp

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/internal/jsonrpc"
)

// Replay implements [adapters.Codec].
func (c *codec) Replay(caller *adapters.Caller, response adapters.Response, delivery adapters.Delivery) bool {
	if response.Partial || !c.message.IsRequest() || c.answeredOtherwise(response) {
		return false
	}
	// A question, a handle or an HTTP error is for the client itself to act on.
	if storedResult(response) == nil && (!response.Result.OK || c.outlet.unfinished && delivery.Mark == adapters.Executed) {
		return false
	}
	result := c.render(response, delivery.Envelope)
	if result == nil {
		return false
	}
	if delivery.Notice != "" {
		blocks, _ := jsonrpc.Split(jsonrpc.Get(result, "content"))
		result = jsonrpc.Set(result, jsonrpc.Marshal(append(blocks, textBlock(delivery.Notice))), "content")
	}
	result = withMarks(result, delivery.Mark, delivery.Call, "")
	if c.wantsTask() {
		result = withMarks(c.adapter.tasks.completed(result), delivery.Mark, delivery.Call, "")
	}
	c.outlet.send(caller, nil, "", jsonrpc.Message{ID: c.message.ID, Result: result}.Encode())
	return true
}

// answeredOtherwise reports whether this caller and the first gave the server
// different answers, so that the result is not the one this caller asks for.
func (c *codec) answeredOtherwise(response adapters.Response) bool {
	own := c.adapter.rounds.answersIn(c.message.Params)
	if own.digest == "" {
		return false
	}
	var first string
	if response.Reply != nil {
		first = response.Reply.Header.Get(storedAnswers)
	}
	return own.digest != first && (first != "" || own.declined)
}

// render returns a response as a result that the caller accepts, or nil.
func (c *codec) render(response adapters.Response, envelope bool) json.RawMessage {
	members := jsonrpc.Members(storedResult(response))
	if c.message.Method != methodCall {
		if members == nil {
			members = jsonrpc.Members(response.Result.Data)
		}
		return c.complete(members)
	}

	native := members != nil && response.Reply.Header.Get(storedTool) == c.toolName()
	if members == nil {
		members = toolResult(response.Result)
	}
	if !native && response.Result.OK && c.tool.hasOutputSchema() {
		if members["structuredContent"] = c.structure(response.Result); members["structuredContent"] == nil {
			return nil
		}
	}
	if envelope {
		return c.envelope(response.Result, members["structuredContent"])
	}
	c.fitRevision(members)
	return c.complete(members)
}

// toolName tells apart tools, and the two eras of one, whose schemas may differ.
func (c *codec) toolName() string {
	return digest(fmt.Append(nil, c.call.Host, c.call.Path, " ", c.call.Name, c.revision >= stateless))
}

// toolResult makes a tool's result of one that came some other way.
func toolResult(result adapters.Result) map[string]json.RawMessage {
	blocks := []json.RawMessage{}
	for _, text := range []string{string(result.Data), result.Text} {
		if text != "" {
			blocks = append(blocks, textBlock(text))
		}
	}
	if len(blocks) == 0 {
		blocks = append(blocks, textBlock("The call succeeded."))
	}
	members := map[string]json.RawMessage{"content": jsonrpc.Marshal(blocks)}
	if len(result.Data) > 0 {
		members["structuredContent"] = result.Data
	}
	return members
}

// structure returns a result's data in a form that the output schema admits, or
// nil. Before 2026-07-28 structured content had to be an object, and the SDKs
// put any other value in a member named "result".
func (c *codec) structure(result adapters.Result) json.RawMessage {
	data := result.Data
	if len(data) == 0 {
		data = jsonrpc.Marshal(result.Text)
	}
	forms := []json.RawMessage{data}
	if members := jsonrpc.Members(data); len(members) == 1 && members["result"] != nil {
		forms = append(forms, members["result"])
	}
	if jsonrpc.Get(c.tool.output, "properties", "result") != nil {
		forms = append(forms, jsonrpc.Set(nil, data, "result"))
	}
	if i := slices.IndexFunc(forms, c.tool.admits); i >= 0 {
		return forms[i]
	}
	return nil
}

// fitRevision turns what the caller's revision does not know into text.
func (c *codec) fitRevision(members map[string]json.RawMessage) {
	blocks, _ := jsonrpc.Split(members["content"])
	for i, block := range blocks {
		switch kind := kindOf(block); {
		case kind == "resource_link" && c.revision < withStructure:
			blocks[i] = textBlock(string(block))
		case kind == "audio" && c.revision < withAudio:
			blocks[i] = textBlock("[audio, which this revision of MCP cannot carry]")
		}
	}
	if structured := members["structuredContent"]; structured != nil {
		unknown := c.revision < withStructure || c.revision < stateless && jsonrpc.Members(structured) == nil
		if unknown && len(blocks) == 0 {
			blocks = append(blocks, textBlock(string(structured)))
		}
		// An object is left for an older client, which ignores it at worst.
		if c.revision < stateless && jsonrpc.Members(structured) == nil {
			delete(members, "structuredContent")
		}
	}
	members["content"] = jsonrpc.Marshal(blocks)
}

// complete writes a final result in the caller's revision.
func (c *codec) complete(members map[string]json.RawMessage) json.RawMessage {
	if members == nil {
		return nil
	}
	delete(members, "resultType")
	if c.revision >= stateless {
		members["resultType"] = json.RawMessage(`"complete"`)
	}
	return jsonrpc.Marshal(members)
}

// envelope returns a tool result that holds the shape all results have. A tool
// with an output schema keeps its own structured content, which clients check.
func (c *codec) envelope(result adapters.Result, structured json.RawMessage) json.RawMessage {
	envelope := jsonrpc.Marshal(result)
	members := map[string]json.RawMessage{"content": jsonrpc.Marshal([]any{textBlock(string(envelope))})}
	if !c.tool.hasOutputSchema() {
		structured = envelope
	}
	if structured != nil {
		members["structuredContent"] = structured
	}
	if !result.OK {
		members["isError"] = json.RawMessage("true")
	}
	return c.complete(members)
}

// withMarks puts the marks in a result's _meta, in place of any from a sidecar
// further on. A code stays, since it says what that sidecar's error means.
func withMarks(result json.RawMessage, mark adapters.Mark, call string, code adapters.Code) json.RawMessage {
	if mark == "" {
		return result
	}
	members := jsonrpc.Members(result)
	meta := jsonrpc.Set(members["_meta"], nil, metaCall)
	for name, value := range map[string]string{metaOutcome: string(mark), metaCall: call, metaCode: string(code)} {
		if value != "" {
			meta = jsonrpc.Set(meta, jsonrpc.Marshal(value), name)
		}
	}
	members["_meta"] = meta
	return jsonrpc.Marshal(members)
}

// failureMessage makes a JSON-RPC error of an HTTP reply that answers nothing,
// for a caller who can no longer be given the reply itself.
func failureMessage(id jsonrpc.ID, reply *adapters.Reply) []byte {
	if message, err := jsonrpc.Parse(reply.Body); err == nil && message.Error != nil {
		return jsonrpc.Message{ID: id, Error: message.Error}.Encode()
	}
	text := fmt.Sprintf("no response: HTTP %d %s", reply.Status, http.StatusText(reply.Status))
	if len(reply.Body) > 0 {
		text = fmt.Sprintf("%s: %.500s", text, reply.Body)
	}
	return jsonrpc.Message{ID: id, Error: &jsonrpc.Error{Code: jsonrpc.InternalError, Message: text}}.Encode()
}
