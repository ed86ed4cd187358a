package jsondoc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf16"
)

func canonical(t testing.TB, text string) string {
	t.Helper()
	value, err := Parse([]byte(text), 256)
	if err != nil {
		t.Fatalf("Parse(%s): %v", text, err)
	}
	return string(AppendCanonical(nil, value))
}

func TestSpellingsOfOneValueAreEqualAndNoOthers(t *testing.T) {
	groups := [][]string{
		{`7`, `7.0`, `7e0`, `70e-1`, `0.7E+1`, ` 7 `},
		{`-7`}, {`70`}, {`0.7`}, {`"7"`}, {`"7.0"`}, {`[7]`},
		{`0`, `-0`, `0.000`, `0e99999999999999999999999`},
		{`9007199254740992`}, {`9007199254740993`},
		{`0.1`}, {`0.10000000000000000001`},
		{`1e999999999`, `10e999999998`}, {`1e99999999999999999999998`}, {`1e99999999999999999999999`},
		{`"zürich"`, `"z\u00fcrich"`, `"z\u00FCrich"`}, {`"Zürich"`}, {`"zu\u0308rich"`},
		{`{"a":1,"b":2}`, "{\r\n\t\"b\": 2, \"\\u0061\": 1}"},
		{`{}`}, {`{"a":null}`}, {`[]`}, {`null`}, {`""`}, {`false`},
		{`[1,2]`}, {`[2,1]`}, {`[[1],2]`}, {`[[1,2]]`}, {`["a","b"]`}, {`["ab"]`}, {`{"a":"b"}`},
	}
	group := map[string]int{}
	for i, spellings := range groups {
		for _, text := range spellings {
			if form := canonical(t, text); form != canonical(t, spellings[0]) {
				t.Errorf("%s differs from %s", text, spellings[0])
			} else if other, seen := group[form]; seen && other != i {
				t.Errorf("%s equals %s", text, groups[other][0])
			} else {
				group[form] = i
			}
		}
	}
}

func TestTheCanonicalFormIsAsStored(t *testing.T) {
	const want = "{\"\x01a[#15e-1;#-1e2;#0;tfn]\"\x01b\"\x02é}"
	if got := canonical(t, `{"b":"é","a":[1.50,-100,0,true,false,null]}`); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTextThatParsersDisagreeAboutIsRefused(t *testing.T) {
	for _, text := range []string{
		``, `{"a":1,"a":2}`, `{"a":1,"\u0061":1}`, `"\ud800"`, "\"\xff\"", `1 2`, `{"a":1}x`, `[1,`, `[1,]`, `{"a"`, `01`,
		strings.Repeat("[", 257) + strings.Repeat("]", 257),
	} {
		if value, err := Parse([]byte(text), 256); err == nil {
			t.Errorf("Parse(%.20q) = %v", text, value)
		}
	}
	canonical(t, strings.Repeat("[", 256)+strings.Repeat("]", 256))
}

func TestRandomValuesAreEqualExactlyWhenTheirMeaningsAre(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	meanings := map[string]string{}
	forms := map[string]string{}
	for range 20000 {
		text := spell(random, 3)
		form, meaning := canonical(t, text), meaningOf(t, text)
		if earlier, seen := meanings[form]; seen && earlier != meaning {
			t.Fatalf("%s and %s share a canonical form", meaning, earlier)
		}
		if earlier, seen := forms[meaning]; seen && earlier != form {
			t.Fatalf("%s has two canonical forms", meaning)
		}
		meanings[form], forms[meaning] = meaning, form
	}
	if len(forms) < 1000 || len(forms) > 15000 {
		t.Errorf("%d meanings: the generator gives too little variety, or too few repeats", len(forms))
	}
}

// spell returns a value from a small set, in a random spelling.
func spell(random *rand.Rand, depth int) string {
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	items := []string{}
	switch kind := random.IntN(3 + 2*min(depth, 1)); kind {
	case 0:
		return pick("null", "true", "false")
	case 1:
		return pick("", "-") + pick("0", "1", "10", "9007199254740993") + pick("", ".0", ".1", ".10") + pick("", "e0", "E1", "e-1", "e+01")
	case 2:
		return spellString(random, pick("", "1", "a", "A", "é", "\U0001F600", "]"))
	case 3:
		for range random.IntN(3) {
			items = append(items, spell(random, depth-1))
		}
		return "[" + strings.Join(items, pick(",", " ,\n")) + "]"
	default:
		for _, i := range random.Perm(3)[:random.IntN(3)] {
			items = append(items, spellString(random, "abc"[i:i+1])+":"+spell(random, depth-1))
		}
		return "{" + strings.Join(items, ", ") + "}"
	}
}

func spellString(random *rand.Rand, text string) string {
	if random.IntN(2) == 0 {
		return `"` + text + `"`
	}
	var escaped strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		fmt.Fprintf(&escaped, `\u%04x`, unit)
	}
	return `"` + escaped.String() + `"`
}

// meaningOf is an oracle that shares no code with this package: encoding/json,
// with numbers as exact fractions.
func meaningOf(t testing.TB, text string) string {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("encoding/json refuses %q: %v", text, err)
	}
	var exact func(any) any
	exact = func(value any) any {
		switch value := value.(type) {
		case json.Number:
			if _, exponent, _ := strings.Cut(strings.ToLower(string(value)), "e"); len(exponent) > 4 {
				t.Skip("the oracle expands exponents")
			}
			fraction, _ := new(big.Rat).SetString(string(value))
			return json.Number(fraction.String())
		case []any:
			for i := range value {
				value[i] = exact(value[i])
			}
		case map[string]any:
			for name := range value {
				value[name] = exact(value[name])
			}
		}
		if text, ok := value.(string); ok {
			return "text " + text
		}
		return value
	}
	return fmt.Sprintf("%#v", exact(value))
}

func FuzzCanonical(f *testing.F) {
	f.Add(`{"a":[1.0,"x"],"b":null}`, `{"b":null,"a":[1,"\u0078"]}`)
	f.Add(`9007199254740992`, `9007199254740993`)
	f.Add(`["1"]`, `[1]`)
	f.Fuzz(func(t *testing.T, a, b string) {
		first, errA := Parse([]byte(a), 256)
		second, errB := Parse([]byte(b), 256)
		if errA != nil || errB != nil {
			return
		}
		same := meaningOf(t, a) == meaningOf(t, b)
		if bytes.Equal(AppendCanonical(nil, first), AppendCanonical(nil, second)) != same || Equal(first, second) != same {
			t.Errorf("%s and %s: the oracle says same = %v", a, b, same)
		}
		if text, err := Marshal(Clone(first)); err != nil || canonical(t, string(text)) != canonical(t, a) {
			t.Errorf("%s was written as %s (%v)", a, text, err)
		}
	})
}
