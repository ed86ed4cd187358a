package llm

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

type object = map[string]any

// parseEvent returns nil for data that is not a JSON object.
func parseEvent(data []byte) object {
	var event object
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if decoder.Decode(&event) != nil {
		return nil
	}
	return event
}

// failure returns the error document of an event that carries one.
func failure(cause any) object {
	if _, ok := cause.(object); !ok {
		cause = object{"message": cause}
	}
	return object{"error": cause}
}

// pieces is a string that comes in parts.
type pieces struct{ strings.Builder }

func (p *pieces) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// extend adds a part to a member, if the part is a string.
func extend(into object, name string, part any) {
	text, ok := part.(string)
	if !ok {
		return
	}
	whole, ok := into[name].(*pieces)
	if !ok {
		whole = &pieces{}
		start, _ := into[name].(string)
		whole.WriteString(start)
		into[name] = whole
	}
	whole.WriteString(text)
}

// indexed is an array whose items come in parts, each naming its index.
type indexed map[int64]object

func (items indexed) at(part object) object {
	number, _ := part["index"].(json.Number)
	index, _ := number.Int64()
	if items[index] == nil {
		items[index] = object{}
	}
	return items[index]
}

func (items indexed) MarshalJSON() ([]byte, error) {
	list := make([]object, 0, len(items))
	for _, index := range slices.Sorted(maps.Keys(items)) {
		list = append(list, items[index])
	}
	return json.Marshal(list)
}

// member returns a member of the type given, which it makes if need be.
func member[T ~map[K]V, K comparable, V any](of object, name string) T {
	found, ok := of[name].(T)
	if !ok {
		found = T{}
		of[name] = found
	}
	return found
}

func objects(list any) []object {
	items, _ := list.([]any)
	var found []object
	for _, item := range items {
		if item, ok := item.(object); ok {
			found = append(found, item)
		}
	}
	return found
}

// overlay copies the named members that have a value.
func overlay(into, from object, names ...string) {
	for _, name := range names {
		if value := from[name]; value != nil && value != "" {
			into[name] = value
		}
	}
}
