// Package jsondoc holds JSON documents without losing anything that they mean.
//
// A value is nil, a bool, a string, a [json.Number], a []any or a
// map[string]any. Numbers keep their digits, so 9007199254740993 stays apart
// from its neighbour. Text that parsers disagree about, which is duplicate
// names and invalid Unicode, does not parse.
//
// Values are shared freely. [Clone] one before changing it.
package jsondoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxDepth is a depth for documents that Semel wrote or has parsed before.
const MaxDepth = 10000

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// Parse reads one JSON document with at most depth levels of nesting.
func Parse(text []byte, depth int) (any, error) {
	decoder := decoders.Get().(*jsontext.Decoder)
	decoder.Reset(bytes.NewBuffer(text)) // a Buffer is read in place
	defer func() {
		decoder.Reset(new(bytes.Buffer))
		decoders.Put(decoder)
	}()

	value, err := parseValue(decoder, depth)
	if err != nil {
		return nil, err
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("text follows the JSON document")
	}
	return value, nil
}

func parseValue(decoder *jsontext.Decoder, depth int) (any, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	if decoder.StackDepth() > depth {
		return nil, fmt.Errorf("the JSON document has more than %d levels", depth)
	}
	switch token.Kind() {
	case '{':
		return parseObject(decoder, depth)
	case '[':
		return parseArray(decoder, depth)
	case '"':
		return token.String(), nil
	case '0':
		return json.Number(token.String()), nil
	case 'n':
		return nil, nil
	default:
		return token.Bool(), nil
	}
}

func parseObject(decoder *jsontext.Decoder, depth int) (any, error) {
	object := map[string]any{}
	for {
		token, err := decoder.ReadToken()
		if err != nil || token.Kind() == '}' {
			return object, err
		}
		name := token.String()
		if object[name], err = parseValue(decoder, depth); err != nil {
			return nil, err
		}
	}
}

func parseArray(decoder *jsontext.Decoder, depth int) (any, error) {
	array := []any{}
	for decoder.PeekKind() != ']' {
		item, err := parseValue(decoder, depth)
		if err != nil {
			return nil, err
		}
		array = append(array, item)
	}
	_, err := decoder.ReadToken()
	return array, err
}
