package jsonrpc

import (
	"encoding/json"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// lenient takes what real peers send and accept, such as the half of a
// surrogate pair that JavaScript leaves when it cuts a string.
func lenient() jsonv2.Options {
	return jsonv2.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

// Unmarshal is [json.Unmarshal] with names matched in their exact letter case.
func Unmarshal(text []byte, into any) error { return jsonv2.Unmarshal(text, into, lenient()) }

// Marshal writes a value on one line, and the strings and numbers of any raw
// JSON in it as they are spelled. It returns nil if the value is not JSON.
func Marshal(value any) json.RawMessage {
	numbers := jsonv2.MarshalFunc(func(number json.Number) ([]byte, error) { return []byte(number), nil })
	text, err := jsonv2.Marshal(value, lenient(),
		jsonv2.Deterministic(true), jsontext.PreserveRawStrings(true), jsonv2.WithMarshalers(numbers))
	if err != nil {
		return nil
	}
	return text
}

// Get returns the member at a path through nested objects, or nil.
func Get(text json.RawMessage, path ...string) json.RawMessage {
	for _, name := range path {
		text = Members(text)[name]
	}
	return text
}

// GetString returns the string at a path, or "".
func GetString(text json.RawMessage, path ...string) string {
	var value string
	if Unmarshal(Get(text, path...), &value) != nil {
		return ""
	}
	return value
}

// Set returns a copy of an object with the member at a path replaced, or
// removed if value is nil. Whatever is not an object on the way becomes one.
func Set(text, value json.RawMessage, path ...string) json.RawMessage {
	if len(path) == 0 {
		return value
	}
	if value == nil && Get(text, path...) == nil {
		return text
	}
	members := Members(text)
	if members == nil {
		members = map[string]json.RawMessage{}
	}
	if members[path[0]] = Set(members[path[0]], value, path[1:]...); members[path[0]] == nil {
		delete(members, path[0])
	}
	return Marshal(members)
}

// Members returns the members of an object, and nil for any other text.
func Members(text json.RawMessage) map[string]json.RawMessage {
	var members map[string]json.RawMessage
	if len(text) == 0 || Unmarshal(text, &members) != nil {
		return nil
	}
	return members
}
