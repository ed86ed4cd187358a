package jsondoc

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// AppendCanonical appends the one spelling that a value and all its equals
// have. Every item is tagged and delimited, so different values never share
// one, however many are appended in a row. It panics on anything that is not a
// value.
//
// Stored fingerprints are hashes of this form. It must never change.
func AppendCanonical(dst []byte, value any) []byte {
	switch value := value.(type) {
	case nil:
		return append(dst, 'n')
	case bool:
		if value {
			return append(dst, 't')
		}
		return append(dst, 'f')
	case string:
		return appendString(dst, value)
	case json.Number:
		return append(appendNumber(append(dst, '#'), value), ';')
	case []any:
		dst = append(dst, '[')
		for _, item := range value {
			dst = AppendCanonical(dst, item)
		}
		return append(dst, ']')
	case map[string]any:
		return appendObject(dst, value)
	case *Packed:
		return append(dst, value.canonical...)
	default:
		panic(fmt.Sprintf("jsondoc: %T is not a value", value))
	}
}

func appendString[T string | []byte](dst []byte, text T) []byte {
	return append(binary.AppendUvarint(append(dst, '"'), uint64(len(text))), text...)
}

func appendObject(dst []byte, object map[string]any) []byte {
	type member struct {
		name  string
		value any
	}
	members := make([]member, 0, 12) // small enough to stay on the stack
	for name, value := range object {
		members = append(members, member{name, value})
	}
	slices.SortFunc(members, func(a, b member) int { return strings.Compare(a.name, b.name) })
	dst = append(dst, '{')
	for _, m := range members {
		dst = AppendCanonical(appendString(dst, m.name), m.value)
	}
	return append(dst, '}')
}

// appendNumber writes significant digits and a power of ten. The power is
// never expanded, so 1e999999999 costs no more than its text.
func appendNumber(dst []byte, number json.Number) []byte {
	mantissa, negative := strings.CutPrefix(string(number), "-")
	var exponent int64
	var err error
	if at := max(strings.IndexByte(mantissa, 'e'), strings.IndexByte(mantissa, 'E')); at >= 0 {
		exponent, err = strconv.ParseInt(mantissa[at+1:], 10, 62)
		mantissa = mantissa[:at]
	}
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	significant := strings.TrimRight(digits, "0")
	if significant == "" {
		return append(dst, '0')
	}
	if err != nil {
		// An exponent this long equals only its own spelling.
		return append(append(dst, '='), number...)
	}
	if negative {
		dst = append(dst, '-')
	}
	exponent += int64(len(digits) - len(significant) - len(fraction))
	return strconv.AppendInt(append(append(dst, significant...), 'e'), exponent, 10)
}
