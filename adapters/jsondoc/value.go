package jsondoc

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
)

// Marshal writes a value as compact JSON, with its numbers as they were
// spelled. It also takes whatever encoding/json does.
func Marshal(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), nil
}

// Clone returns a copy that shares no array or object with the value, and has
// nothing packed.
func Clone(value any) any {
	switch value := value.(type) {
	case []any:
		clone := make([]any, len(value))
		for i, item := range value {
			clone[i] = Clone(item)
		}
		return clone
	case map[string]any:
		clone := make(map[string]any, len(value))
		for name, member := range value {
			clone[name] = Clone(member)
		}
		return clone
	case *Packed:
		tree, _ := parse(value.text, MaxDepth) // it was checked as it was packed
		return tree
	default:
		return value
	}
}

// Equal reports whether two values mean the same: whether [AppendCanonical]
// writes them alike.
func Equal(a, b any) bool {
	if _, packed := b.(*Packed); packed {
		a, b = b, a
	}
	switch a := a.(type) {
	case *Packed:
		return bytes.Equal(a.canonical, AppendCanonical(nil, b))
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, Equal)
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, Equal)
	case json.Number:
		b, ok := b.(json.Number)
		return ok && (a == b || bytes.Equal(appendNumber(nil, a), appendNumber(nil, b)))
	default:
		return a == b
	}
}
