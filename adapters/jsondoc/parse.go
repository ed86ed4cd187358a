// Package jsondoc holds JSON documents without losing anything that they mean.
//
// A value is nil, a bool, a string, a [json.Number], a []any or a
// map[string]any. Numbers keep their digits, so 9007199254740993 stays apart
// from its neighbour. Text that parsers disagree about, which is duplicate
// names and invalid Unicode, does not parse.
//
// A tree of small objects takes fifty times the memory of its text. So where
// the text is someone else's, [Parse] has a ceiling, and [Pack] leaves what is
// dense as a [*Packed], a seventh kind of value that it alone makes.
//
// Values are shared freely. [Clone] one before changing it.
package jsondoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxDepth is a depth for documents that Semel wrote or has parsed before.
const MaxDepth = 10000

// maxShared is the longest text whose strings share one copy of it. That saves
// an allocation for each, but whoever keeps one of them keeps all.
const maxShared = 4 << 10

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// ErrTooDense means that a document's tree would take more than [MaxTree].
var ErrTooDense = errors.New("the JSON document has too many values to hold in memory")

// MaxTree is the most memory that [Parse] takes for text of this length.
func MaxTree(length int) int64 { return max(96<<20, 8*int64(length)) }

// Parse reads one JSON document with at most depth levels of nesting.
func Parse(text []byte, depth int) (any, error) {
	if limit := MaxTree(len(text)); int64(len(text))*maxWeight > limit && Weigh(text) > limit {
		return nil, ErrTooDense
	}
	return parse(text, depth)
}

func parse(text []byte, depth int) (any, error) {
	p := newParser(text, depth)
	defer p.close()
	if len(text) <= maxShared {
		p.shared = string(text)
	}
	return p.whole(p.value())
}

type parser struct {
	decoder *jsontext.Decoder
	depth   int
	shared  string // the whole text, or ""
}

func newParser(text []byte, depth int) parser {
	p := parser{decoder: decoders.Get().(*jsontext.Decoder), depth: depth}
	// A Buffer is read in place, and an object's map finds duplicates for nothing.
	p.decoder.Reset(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true))
	return p
}

func (p *parser) close() {
	p.decoder.Reset(new(bytes.Buffer))
	decoders.Put(p.decoder)
}

// whole returns the value that was read, if it was all of the text.
func (p *parser) whole(value any, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	if _, err := p.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("text follows the JSON document")
	}
	return value, nil
}

// token reads a literal or a bracket.
func (p *parser) token() (jsontext.Token, error) {
	token, err := p.decoder.ReadToken()
	if err == nil && p.decoder.StackDepth() > p.depth {
		err = errors.New("the JSON document has too many levels")
	}
	return token, err
}

func twice(name string) error { return fmt.Errorf("a JSON object has the name %.64q twice", name) }

func (p *parser) value() (any, error) {
	switch p.decoder.PeekKind() {
	case '"':
		return p.text()
	case '0':
		digits, err := p.literal()
		return json.Number(digits), err
	}
	token, err := p.token()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		return p.object(p.value)
	case '[':
		return p.array()
	case 'n':
		return nil, nil
	default:
		return token.Bool(), nil
	}
}

// literal returns the next value as it was written.
func (p *parser) literal() (string, error) {
	raw, err := p.decoder.ReadValue()
	if err != nil || p.shared == "" {
		return string(raw), err
	}
	end := int(p.decoder.InputOffset())
	return p.shared[end-len(raw) : end], nil
}

func (p *parser) text() (string, error) {
	quoted, err := p.literal()
	if err != nil {
		return "", err
	}
	if !strings.Contains(quoted, `\`) {
		return quoted[1 : len(quoted)-1], nil
	}
	plain, err := jsontext.AppendUnquote(make([]byte, 0, len(quoted)), quoted)
	return string(plain), err
}

func (p *parser) object(member func() (any, error)) (any, error) {
	object := map[string]any{}
	for count := 1; p.decoder.PeekKind() != '}'; count++ {
		name, err := p.text()
		if err != nil {
			return nil, err
		}
		if object[name], err = member(); err != nil {
			return nil, err
		}
		if len(object) != count {
			return nil, twice(name)
		}
	}
	_, err := p.decoder.ReadToken()
	return object, err
}

func (p *parser) array() (any, error) {
	array := []any{}
	for p.decoder.PeekKind() != ']' {
		item, err := p.value()
		if err != nil {
			return nil, err
		}
		array = append(array, item)
	}
	_, err := p.decoder.ReadToken()
	return array, err
}
