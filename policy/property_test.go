package policy_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/semel-proxy/semel/adapters/jsondoc"
)

// speller makes small JSON values, so that near misses are common, and spells
// each in many ways.
type speller struct{ *rand.Rand }

// decimal is digits times a power of ten.
type decimal struct {
	digits string
	power  int
}

func pickOne[T any](s speller, items ...T) T { return items[s.IntN(len(items))] }

func (s speller) value(depth int) any {
	switch kind := s.IntN(6); {
	case kind < 2 && depth > 0:
		members := map[string]any{}
		for range s.IntN(3) {
			members[s.text()] = s.value(depth - 1)
		}
		return members
	case kind == 2 && depth > 0:
		items := []any{}
		for range s.IntN(3) {
			items = append(items, s.value(depth-1))
		}
		return items
	case kind == 3:
		return decimal{pickOne(s, "1", "-1", "7", "9007199254740992", "9007199254740993"), s.IntN(3) - 1}
	case kind == 4:
		return s.text()
	default:
		return pickOne[any](s, nil, true, false)
	}
}

func (s speller) text() string { return pickOne(s, "", "a", "A", "1", "null", "a\"", "한", "😀") }

func (s speller) spell(value any) string {
	space := pickOne(s, "", "", " ", "\r\n\t")
	var parts []string
	switch value := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, s.spell(name)+":"+s.spell(value[name]))
		}
		s.Shuffle(len(parts), reflect.Swapper(parts))
		return space + "{" + strings.Join(parts, ",") + "}"
	case []any:
		for _, item := range value {
			parts = append(parts, s.spell(item))
		}
		return "[" + strings.Join(parts, ",") + space + "]"
	case decimal:
		zeros := s.IntN(3)
		return fmt.Sprintf("%s%s%s%s%d", value.digits, strings.Repeat("0", zeros), pickOne(s, "", ".0"), pickOne(s, "e", "E"), value.power-zeros)
	case string:
		if s.IntN(2) == 0 {
			for _, unit := range utf16.Encode([]rune(value)) {
				parts = append(parts, fmt.Sprintf(`\u%04x`, unit))
			}
			return `"` + strings.Join(parts, "") + `"`
		}
	}
	text, _ := json.Marshal(value)
	return space + string(text)
}

func TestFingerprintsAreEqualExactlyWhenCallsAre(t *testing.T) {
	p, s := loadPolicy(t, ""), speller{rand.New(rand.NewPCG(1, 2))}
	meanings, fingerprints := map[string]string{}, map[string]string{}
	const calls = 10000
	for range calls {
		// The same few words move between the parts of a call, where a missing
		// delimiter would let them run together.
		word := func() string { return pickOne(s, "", "", "a", "aa") }
		path, query, header, credential, value := word(), word(), word(), word(), s.value(2)
		call := send("POST /p"+path+"?q="+query, s.spell(value), "X-A: "+header, "Authorization: "+credential, fmt.Sprint("X-Request-Id: ", s.Int()))
		meaning, fingerprint := fmt.Sprintf("%q %#v", []string{path, query, header, credential}, value), call.identity(t, p).Fingerprint
		if earlier, seen := meanings[fingerprint]; seen && earlier != meaning {
			t.Fatalf("merged %s with %s", earlier, meaning)
		}
		if earlier, seen := fingerprints[meaning]; seen && earlier != fingerprint {
			t.Fatalf("%s has two fingerprints; one spelling is %s", meaning, call.body)
		}
		meanings[fingerprint], fingerprints[meaning] = meaning, fingerprint
	}
	if distinct := len(meanings); distinct < calls/10 || distinct > calls*9/10 {
		t.Errorf("%d meanings in %d calls test only one direction", distinct, calls)
	}
}

func TestRulesTouchOnlyWhatTheySelect(t *testing.T) {
	p := loadPolicy(t, oneRoute("ignore: $.body.noise, fields: {$.body.set: {set: true}}"))
	s := speller{rand.New(rand.NewPCG(3, 4))}
	for range 2000 {
		set, kept, other := []any{s.value(1), s.value(1), s.value(1)}, s.value(1), s.value(1)
		fingerprint := func(kept any) string {
			s.Shuffle(len(set), reflect.Swapper(set))
			return pay(s.spell(map[string]any{"noise": s.value(2), "set": set, "kept": kept})).identity(t, p).Fingerprint
		}
		if joined := fingerprint(kept) == fingerprint(other); joined != reflect.DeepEqual(kept, other) {
			t.Fatalf("%#v and %#v: joined is %v", kept, other, joined)
		}
	}
}

// exactly reads JSON with the standard library and exact fractions, as a second
// opinion on what is equal.
func exactly(text string) any {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var value any
	_ = decoder.Decode(&value)
	type fraction string
	var exact func(any) any
	exact = func(value any) any {
		switch value := value.(type) {
		case json.Number:
			number, _ := new(big.Rat).SetString(string(value))
			return fraction(number.String())
		case []any:
			for i := range value {
				value[i] = exact(value[i])
			}
		case map[string]any:
			for name := range value {
				value[name] = exact(value[name])
			}
		}
		return value
	}
	return exact(value)
}

func FuzzFingerprint(f *testing.F) {
	f.Add(`{"a":1,"b":[true,null]}`, `{"b":[true,null],"a":1.0}`)
	f.Add(`9007199254740992`, `9007199254740993`)
	f.Add(`{"a":1,"a":2}`, `{"a":2}`)
	f.Add(`["\ud800"]`, `["\ufffd"]`)
	f.Add(`[-0,10e-1]`, `[0.0,1]`)
	f.Add(``, `null`)
	f.Add(`{"a":1,"\u0061":1}`, `{"a":1}`)
	for _, broken := range []string{`[1,]`, `{"a":1,}`, `{1:2}`, `{"a"}`, `{{}}`, `["a`, `[}`, `01`} {
		f.Add(broken, `[1]`)
	}
	p := loadPolicy(f, oneRoute("window: 1m"))
	// Envelopes have parts that are not content, and huge powers are slow to expand.
	unfit := regexp.MustCompile(`(?i)jsonrpc|e[-+]?[0-9]{4}`)
	f.Fuzz(func(t *testing.T, a, b string) {
		if unfit.MatchString(a) || unfit.MatchString(b) {
			return
		}
		_, errA := jsondoc.Parse([]byte(a), 256)
		_, errB := jsondoc.Parse([]byte(b), 256)
		if errA == nil && !json.Valid([]byte(a)) {
			t.Fatalf("%q parses, but is not JSON", a)
		}
		want := a == b || errA == nil && errB == nil && reflect.DeepEqual(exactly(a), exactly(b))
		if got := pay(a).identity(t, p).Fingerprint == pay(b).identity(t, p).Fingerprint; got != want {
			t.Errorf("%q and %q: joined is %v", a, b, got)
		}
	})
}
