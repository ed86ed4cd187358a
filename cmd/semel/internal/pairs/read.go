// Package pairs measures free-text matching on labelled pairs of texts. [Read]
// reads a pair file, and [Measure] sends each pair through a real pipeline and
// counts what reaches the upstream.
package pairs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const example = `{"a": "Pay Kim $5", "b": "Send $5 to Kim", "same": 1}`

// Pair is two texts, and whether they ask for the same thing.
type Pair struct {
	Line int    `json:"line"`
	A    string `json:"a"`
	B    string `json:"b"`
	Same bool   `json:"same"`
	Kind string `json:"kind,omitempty"`
}

// Read reads JSON objects, one after another or in an array. An error begins
// with the file's name and, where there is one, the line.
func Read(name string, file io.Reader) ([]Pair, error) {
	text, err := io.ReadAll(transform.NewReader(file, unicode.BOMOverride(encoding.Nop.NewDecoder())))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	inArray := bytes.HasPrefix(bytes.TrimSpace(text), []byte("["))
	if inArray {
		_, _ = decoder.Token() // the bracket that was just seen
	}

	var pairs []Pair
	line, counted := 1, 0
	for decoder.More() {
		start := len(text) - len(bytes.TrimLeft(text[decoder.InputOffset():], ", \t\r\n"))
		line, counted = line+bytes.Count(text[counted:start], []byte("\n")), start
		pair, err := readPair(decoder)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, line, err)
		}
		pair.Line = line
		pairs = append(pairs, pair)
	}
	switch rest := string(bytes.TrimSpace(text[decoder.InputOffset():])); {
	case inArray && rest != "]", !inArray && rest != "":
		return nil, fmt.Errorf("%s:%d: the brackets after this pair do not match", name, line)
	case len(pairs) == 0:
		return nil, fmt.Errorf("%s has no pairs; write one on each line, such as %s", name, example)
	}
	return pairs, nil
}

func readPair(decoder *json.Decoder) (Pair, error) {
	var raw json.RawMessage
	if err := decoder.Decode(&raw); err != nil {
		return Pair{}, fmt.Errorf("expected a JSON object such as %s: %w", example, err)
	}
	if !utf8.Valid(raw) {
		return Pair{}, errors.New("the text is not UTF-8; save the file as UTF-8")
	}
	var row struct {
		A, B       *string
		Same, Kind any
	}
	if json.Unmarshal(raw, &row) != nil || row.A == nil || row.B == nil || row.Same == nil {
		return Pair{}, fmt.Errorf(`a pair needs the strings "a" and "b", and "same", as in %s`, example)
	}
	pair := Pair{A: *row.A, B: *row.B}
	if row.Kind != nil {
		pair.Kind = fmt.Sprint(row.Kind)
	}
	switch label := fmt.Sprint(row.Same); strings.ToLower(strings.TrimSpace(label)) {
	case "1", "true":
		pair.Same = true
	case "0", "false":
	default:
		return Pair{}, fmt.Errorf(`"same" is %q; accepted values: 1, 0, true, false`, label)
	}
	return pair, nil
}
