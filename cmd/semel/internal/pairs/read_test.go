package pairs

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"
)

const (
	first  = `{"a": "불 꺼줘", "b": "불 좀 꺼줘", "same": 1, "kind": "polite"}`
	second = `{"a": "on", "b": "off", "same": 0}`
)

func TestFilesReadAlikeHoweverTheyWereSaved(t *testing.T) {
	want := []Pair{{A: "불 꺼줘", B: "불 좀 꺼줘", Same: true, Kind: "polite"}, {A: "on", B: "off"}}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(first + "\r\n" + second)
	for name, text := range map[string]string{
		"plain":           first + "\n" + second + "\n",
		"Windows":         "\ufeff" + first + "\r\n\r\n" + second,
		"UTF-16":          wide,
		"array":           "[\n" + first + ",\n" + second + "\n]\n",
		"other spellings": first + `{"A": "on", "B": "off", "Same": "FALSE", "note": 1}`,
	} {
		got, err := Read("f", strings.NewReader(text))
		if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(Pair{}, "Line")); err != nil || diff != "" {
			t.Errorf("%s: error %v\n%s", name, err, diff)
		}
	}
}

func TestBadFilesNameTheLineAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "f has no pairs",
		"a,b,same\nx,y,1":                     "f:1: expected a JSON object",
		first + "\n\n" + second[:20]:          "f:3: expected a JSON object",
		first + "\n" + `{"a": "x", "b": "y"}`: "f:2: a pair needs",
		`{"a": 1, "b": "y", "same": 1}`:       "f:1: a pair needs",
		`{"a": "x", "b": "y", "same": 0.5}`:   `f:1: "same" is "0.5"`,
		"{\"a\": \"caf\xe9\"}":                "f:1: the text is not UTF-8",
		first + "}\n" + second:                "f:1: the brackets",
		"[" + first + "]\n[" + second + "]":   "f:1: the brackets",
	} {
		if _, err := Read("f", strings.NewReader(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
