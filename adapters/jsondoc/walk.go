package jsondoc

import "iter"

// Member returns an object's member, packed or not. Anything else has none.
func Member(value any, name string) any {
	packed, ok := value.(*Packed)
	if !ok || packed.text[0] != '{' {
		object, _ := value.(map[string]any)
		return object[name]
	}
	p := packed.open()
	defer p.close()
	for p.decoder.PeekKind() != '}' {
		found, _ := p.text()
		if text, _ := p.raw(packed.text); found == name {
			member, _ := Pack(text, MaxDepth)
			return member
		}
	}
	return nil
}

// Items returns an array's items, packed or not, and false for anything else.
func Items(value any) (iter.Seq[any], bool) {
	packed, isPacked := value.(*Packed)
	array, isArray := value.([]any)
	return func(yield func(any) bool) {
		for _, item := range array {
			if !yield(item) {
				return
			}
		}
		if !isPacked || packed.text[0] != '[' {
			return
		}
		p := packed.open()
		defer p.close()
		for p.decoder.PeekKind() != ']' {
			text, _ := p.raw(packed.text)
			if item, _ := Pack(text, MaxDepth); !yield(item) {
				return
			}
		}
	}, isArray || isPacked && packed.text[0] == '['
}

// Any reports whether something at any depth of a value, packed or not, passes a
// test. The test is given each null, bool, string and number, and each array and
// object as an empty one, with the name of the member that it is or is an item of.
func Any(value any, test func(name string, value any) bool) bool { return anyIn("", value, test) }

var emptyArray, emptyObject any = []any(nil), map[string]any(nil)

func anyIn(name string, value any, test func(string, any) bool) bool {
	switch value := value.(type) {
	case *Packed:
		p := value.open()
		defer p.close()
		return p.anyWithin(name, value.text[0] == '{', test)
	case []any:
		found := test(name, emptyArray)
		for i := 0; !found && i < len(value); i++ {
			found = anyIn(name, value[i], test)
		}
		return found
	case map[string]any:
		if test(name, emptyObject) {
			return true
		}
		for name, member := range value {
			if anyIn(name, member, test) {
				return true
			}
		}
		return false
	default:
		return test(name, value)
	}
}

// open returns a parser that has read the first bracket. It meets no errors,
// since the text was checked as it was packed.
func (p *Packed) open() parser {
	reader := newParser(p.text, MaxDepth)
	_, _ = reader.token()
	return reader
}

// anyWithin reads the rest of an array or an object.
func (p *parser) anyWithin(name string, object bool, test func(string, any) bool) bool {
	found := object && test(name, emptyObject) || !object && test(name, emptyArray)
	for !found && p.decoder.PeekKind() != '}' && p.decoder.PeekKind() != ']' {
		if object {
			name, _ = p.text()
		}
		if kind := p.decoder.PeekKind(); kind == '{' || kind == '[' {
			_, _ = p.token()
			found = p.anyWithin(name, kind == '{', test)
		} else {
			scalar, _ := p.value()
			found = test(name, scalar)
		}
	}
	_, _ = p.token()
	return found
}
