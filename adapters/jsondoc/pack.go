package jsondoc

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// Expansion is how many times its text a document takes as it is packed.
const Expansion = 8

const (
	// slack is the memory that any document may have as a tree.
	slack = 256 << 10
	// openLevels is how deep the objects of a dense document are opened. Each
	// level reads the text again.
	openLevels = 4
)

// Packed is an array or an object that is held as text. This package's functions
// treat it as the value that it stands for, but a selector finds nothing in it.
type Packed struct{ text, canonical []byte }

// MarshalJSON implements [json.Marshaler].
func (p *Packed) MarshalJSON() ([]byte, error) { return p.text, nil }

// Cost is the memory that a document takes.
type Cost struct {
	Tree  int64 // as [Weigh] says
	Kept  int64 // the most that the value from [Pack] holds
	Packs bool
}

// CostOf measures a document without taking any memory.
func CostOf(text []byte) Cost {
	e, size := measure(text, MaxDepth), int64(len(text))
	if e.weight <= 4*size+slack {
		return Cost{Tree: e.weight, Kept: e.weight}
	}
	return Cost{Tree: e.weight, Kept: e.canonicalSize(text) + 2*slack, Packs: true}
}

// Pack is [Parse] in no more than [Expansion] times the text and 512 KiB.
// A document whose tree would be large for its
// text gets a tree only of its outer objects and small members. The value shares
// the text, which must not change.
func Pack(text []byte, depth int) (any, error) {
	if len(text) <= slack/maxWeight || !CostOf(text).Packs {
		return parse(text, depth)
	}
	if len(text) > math.MaxUint32/4 {
		return nil, ErrTooDense
	}
	k := packer{left: slack}
	return k.value(bytes.TrimLeft(text, " \t\r\n"), depth, openLevels)
}

type packer struct {
	left int64 // of the memory for trees
}

func (k *packer) value(text []byte, depth, levels int) (any, error) {
	if text[0] != '{' && text[0] != '[' {
		return parse(text, depth)
	}
	e := measure(text, 1)
	if e.weight <= k.left {
		k.left -= e.weight
		return parse(text, depth)
	}

	p := newParser(text, depth)
	defer p.close()
	// A member that is packed in turn has a cost of its own, however short it is.
	opened := weightOfObject + 3*weightOfMember*e.values
	if text[0] == '[' || levels == 0 || opened > k.left {
		c := canonicaliser{parser: p, out: make([]byte, 0, e.canonicalSize(text)), members: make([]span, 0, e.members)}
		err := c.value()
		return p.whole(&Packed{text: text, canonical: c.out}, err)
	}
	k.left -= opened
	if _, err := p.token(); err != nil {
		return nil, err
	}
	return p.whole(p.object(func() (any, error) {
		member, err := p.raw(text)
		if err != nil {
			return nil, err
		}
		return k.value(member, depth-1, levels-1)
	}))
}

// raw returns the next value as a part of the text that is being read.
func (p *parser) raw(text []byte) ([]byte, error) {
	value, err := p.decoder.ReadValue()
	end := int(p.decoder.InputOffset())
	if err != nil {
		return nil, err
	}
	return text[end-len(value) : end : end], nil
}

// canonicalSize is room for the canonical form, in which 1 becomes #1e0; and
// only a very long string grows.
func (e extent) canonicalSize(text []byte) int64 {
	return int64(len(text)+len(text)/64) + 3*e.numbers + 16
}

// canonicaliser writes what [AppendCanonical] would, straight from the text, and
// refuses what [Parse] would.
type canonicaliser struct {
	parser
	out     []byte
	members []span // of the objects that are open
	spare   []byte
}

// span is where a member's name and value are in the output.
type span struct{ start, end uint32 }

func (c *canonicaliser) value() error {
	if kind := c.decoder.PeekKind(); kind == '"' || kind == '0' {
		return c.scalar()
	}
	token, err := c.token()
	if err != nil {
		return err
	}
	c.out = append(c.out, byte(token.Kind()))
	switch token.Kind() {
	case '{':
		err = c.object()
	case '[':
		for err == nil && c.decoder.PeekKind() != ']' {
			err = c.value()
		}
	default:
		return nil
	}
	if err == nil {
		token, err = c.token()
		c.out = append(c.out, byte(token.Kind()))
	}
	return err
}

func (c *canonicaliser) scalar() error {
	raw, err := c.decoder.ReadValue()
	switch {
	case err != nil:
	case raw[0] != '"':
		c.out = append(appendNumber(append(c.out, '#'), json.Number(raw)), ';')
	case bytes.IndexByte(raw, '\\') < 0:
		c.out = appendString(c.out, []byte(raw[1:len(raw)-1]))
	default:
		plain, err := jsontext.AppendUnquote(c.scratch(len(raw)), raw)
		c.out = appendString(c.out, plain)
		return err
	}
	return err
}

func (c *canonicaliser) object() error {
	first, start := len(c.members), len(c.out)
	for c.decoder.PeekKind() != '}' {
		begin := len(c.out)
		if err := c.scalar(); err != nil {
			return err
		}
		if err := c.value(); err != nil {
			return err
		}
		c.members = append(c.members, span{uint32(begin), uint32(len(c.out))})
	}
	members := c.members[first:]
	c.members = c.members[:first]

	order := func(a, b span) int { return bytes.Compare(c.name(a), c.name(b)) }
	sorted := slices.IsSortedFunc(members, order)
	if !sorted {
		slices.SortFunc(members, order)
	}
	for i := 1; i < len(members); i++ {
		if order(members[i-1], members[i]) == 0 {
			return twice(string(c.name(members[i])))
		}
	}
	if !sorted {
		ordered := c.scratch(len(c.out) - start)
		for _, member := range members {
			ordered = append(ordered, c.out[member.start:member.end]...)
		}
		copy(c.out[start:], ordered)
	}
	return nil
}

func (c *canonicaliser) name(member span) []byte {
	length, n := binary.Uvarint(c.out[member.start+1:])
	return c.out[int(member.start)+1+n:][:length]
}

// scratch returns room that lasts until the next call. It grows at most twice.
func (c *canonicaliser) scratch(size int) []byte {
	switch {
	case size <= cap(c.spare):
	case size <= maxShared:
		c.spare = make([]byte, 0, min(maxShared, cap(c.out)))
	default:
		c.spare = make([]byte, 0, cap(c.out))
	}
	return c.spare
}
