package a2a

import (
	"bytes"
	"encoding/json"
	"maps"

	"github.com/semel-proxy/semel/adapters/jsondoc"
)

// object is a JSON object. Objects are shared, so each is cloned before a change.
type object = map[string]any

func objectOf(value any) object {
	found, _ := value.(object)
	return found
}

func listOf(value any) []any {
	found, _ := value.([]any)
	return found
}

func textOf(value any) string {
	found, _ := value.(string)
	return found
}

// parseObject returns nil for other text, or too dense. Like an SDK, and unlike a
// fingerprint, it puts up with broken Unicode.
func parseObject(text []byte) object {
	if jsondoc.Weigh(text) > jsondoc.MaxTree(len(text)) {
		return nil
	}
	var parsed object
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&parsed) != nil {
		return nil
	}
	return parsed
}

// with returns a copy that has one member set.
func with(o object, name string, value any) object {
	changed := object{}
	maps.Copy(changed, o)
	changed[name] = value
	return changed
}

// move gives a member a new place, unless that is taken.
func move(from object, name string, to object, newName string) {
	value, found := from[name]
	if _, taken := to[newName]; found && !taken {
		delete(from, name)
		to[newName] = value
	}
}

// rename takes pairs of an old name and a new one.
func rename(o object, pairs ...string) {
	for i := 0; i < len(pairs); i += 2 {
		move(o, pairs[i], o, pairs[i+1])
	}
}

// dropEmpty removes members that mean the same as their absence.
func dropEmpty(o object, names ...string) {
	for _, name := range names {
		empty := o[name] == nil
		switch value := o[name].(type) {
		case string:
			empty = value == ""
		case []any:
			empty = len(value) == 0
		case object:
			empty = len(value) == 0
		}
		if empty {
			delete(o, name)
		}
	}
}

// convert replaces a member that is an object, or the objects in one that is
// an array. The function is given a copy to change.
func convert(o object, name string, change func(object)) {
	changed := func(value any) any {
		item, ok := value.(object)
		if !ok || item == nil {
			return value
		}
		item = maps.Clone(item)
		change(item)
		return item
	}
	switch value := o[name].(type) {
	case object:
		o[name] = changed(value)
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = changed(item)
		}
		o[name] = list
	}
}
