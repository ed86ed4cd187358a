package llm

import (
	"encoding/json"
	"maps"
	"strings"
)

// chat assembles chat completions, and the older completions.
type chat struct {
	whole   object
	choices indexed
	done    bool
	failed  object
}

func newChat() assembler { return &chat{whole: object{}, choices: indexed{}} }

func (c *chat) add(data []byte, keep bool) bool {
	chunk := parseEvent(data)
	switch {
	case strings.TrimSpace(string(data)) == "[DONE]":
		c.done = true
	case chunk["error"] != nil:
		c.failed = failure(chunk["error"])
	case keep:
		overlay(c.whole, chunk, "id", "object", "created", "model", "system_fingerprint", "service_tier", "usage")
		for _, part := range objects(chunk["choices"]) {
			addChoice(c.choices.at(part), part)
		}
	}
	return c.done || c.failed != nil
}

func addChoice(choice, part object) {
	overlay(choice, part, "index", "finish_reason")
	extend(choice, "text", part["text"])
	delta, ok := part["delta"].(object)
	if !ok {
		return
	}
	message := member[object](choice, "message")
	overlay(message, delta, "role")
	extend(message, "content", delta["content"])
	extend(message, "refusal", delta["refusal"])
	for _, part := range objects(delta["tool_calls"]) {
		call := member[indexed](message, "tool_calls").at(part)
		overlay(call, part, "id", "type")
		if function, ok := part["function"].(object); ok {
			overlay(member[object](call, "function"), function, "name")
			extend(member[object](call, "function"), "arguments", function["arguments"])
		}
	}
}

// document takes a stream without [DONE] as whole if every choice has finished.
func (c *chat) document() (any, bool) {
	if c.failed != nil {
		return c.failed, true
	}
	finished := len(c.choices) > 0
	for _, choice := range c.choices {
		finished = finished && choice["finish_reason"] != nil
	}
	if c.whole["object"] == "chat.completion.chunk" {
		c.whole["object"] = "chat.completion"
	}
	c.whole["choices"] = c.choices
	return c.whole, c.done || finished
}

// responses has nothing to assemble: its final event holds the whole response.
type responses struct{ final object }

func newResponses() assembler { return &responses{} }

func (r *responses) add(data []byte, _ bool) bool {
	event := parseEvent(data)
	switch {
	case event["type"] == "response.completed", event["type"] == "response.incomplete":
		r.final = member[object](event, "response")
	case event["type"] == "response.failed":
		r.final = member[object](event, "response")
		maps.Copy(r.final, failure(r.final["error"]))
	case event["error"] != nil:
		r.final = failure(event["error"])
	case event["type"] == "error":
		r.final = failure(event)
	}
	return r.final != nil
}

func (r *responses) document() (any, bool) { return r.final, r.final != nil }

// messages assembles Anthropic's messages.
type messages struct {
	whole   object
	content indexed
	final   object
}

func newMessages() assembler { return &messages{whole: object{}, content: indexed{}} }

func (m *messages) add(data []byte, keep bool) bool {
	event := parseEvent(data)
	switch {
	case event["type"] == "message_stop":
		m.whole["content"], m.final = m.content, m.whole
	case event["type"] == "error":
		m.final = failure(event["error"])
	case keep:
		m.apply(event)
	}
	return m.final != nil
}

func (m *messages) apply(event object) {
	switch event["type"] {
	case "message_start":
		maps.Copy(m.whole, member[object](event, "message"))
	case "message_delta":
		maps.Copy(m.whole, member[object](event, "delta"))
		for name := range member[object](event, "usage") {
			overlay(member[object](m.whole, "usage"), member[object](event, "usage"), name)
		}
	case "content_block_start":
		maps.Copy(m.content.at(event), member[object](event, "content_block"))
	case "content_block_delta":
		for _, name := range []string{"text", "thinking", "signature", "partial_json"} {
			extend(m.content.at(event), name, member[object](event, "delta")[name])
		}
	case "content_block_stop":
		block := m.content.at(event)
		if input, ok := block["partial_json"].(*pieces); ok && json.Valid([]byte(input.String())) {
			block["input"] = json.RawMessage(input.String())
		}
		delete(block, "partial_json")
	}
}

func (m *messages) document() (any, bool) { return m.final, m.final != nil }
