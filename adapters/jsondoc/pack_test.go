package jsondoc

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// repeated returns items with commas between them, up to a size.
func repeated(size int, item func(i int) string) string {
	var text strings.Builder
	for i := 0; text.Len() < size; i++ {
		text.WriteString("," + item(i))
	}
	return text.String()[1:]
}

func shapes(size int) map[string]string {
	array := func(item string) string { return "[" + repeated(size, func(int) string { return item }) + "]" }
	object := func(size int, value string) string {
		return "{" + repeated(size, func(i int) string { return fmt.Sprintf(`"%x":%s`, i, value) }) + "}"
	}
	return map[string]string{
		"small objects":  `{"items":` + array(`{"a":1}`) + `}`,
		"empty objects":  array(`{}`),
		"nested objects": array(strings.Repeat(`{"":`, 50) + "0" + strings.Repeat("}", 50)),
		"nested arrays":  array(strings.Repeat("[", 50) + strings.Repeat("]", 50)),
		"digits":         array(`1`),
		"unsorted":       `[{"b":` + array(`1`) + `,"a":1}]`,
		"fractions":      array(`0.5`),
		"escapes":        array(`"\n"`),
		"rows":           array(`{"id":1234,"name":"Ada Lovelace","email":"ada@example.com","tags":["a","b"],"paid":true}`),
		"nine members":   array(object(50, "1")),
		"many members":   object(size, "1"),
		"some members":   `{"z":` + array(`{}`) + "," + object(4000, `[{}]`)[1:],
		"one string":     `{"text":"` + strings.Repeat("a", size) + `"}`,
		"one escape":     `{"text":"\"` + strings.Repeat("a", size) + `\\"}`,
		"both":           `{"text":"\"` + strings.Repeat("a", size/2) + `","items":` + array(`1`)[:size/4*2] + `]}`,
	}
}

func allocated(run func()) int64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return int64(after.TotalAlloc - before.TotalAlloc)
}

func TestParsingTakesAtMostEightTimesTheText(t *testing.T) {
	for name, shape := range shapes(1 << 20) {
		text := []byte(shape)
		var err error
		took := allocated(func() { _, err = Pack(text, 256) })
		if err != nil || took > 8*int64(len(text)) {
			t.Errorf("%s: %d bytes took %d: %v", name, len(text), took, err)
		}
	}
	for name, shape := range shapes(256 << 10) {
		text := []byte(shape)
		if took, weight := allocated(func() { _, _ = Parse(text, 256) }), Weigh(text); took > weight || weight > maxWeight*int64(len(text)) {
			t.Errorf("%s: the tree of %d bytes took %d, and weighs %d", name, len(text), took, weight)
		}
	}
}

func TestATreeHasACeiling(t *testing.T) {
	if _, err := Parse([]byte(shapes(4 << 20)["small objects"]), 256); !errors.Is(err, ErrTooDense) {
		t.Errorf("got %v, want %v", err, ErrTooDense)
	}
}

func everything(value any) map[string]int {
	seen := map[string]int{}
	Any(value, func(name string, value any) bool {
		seen[fmt.Sprintf("%s %#v", name, value)]++
		return false
	})
	return seen
}

func TestAPackedValueIsItsTreeInEveryUse(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 5000 {
		text := spell(random, 4)
		tree, _ := Parse([]byte(text), 256)
		packed, err := (&packer{left: random.Int64N(3000)}).value([]byte(text), 256, random.IntN(3))
		if err != nil || !bytes.Equal(AppendCanonical(nil, packed), AppendCanonical(nil, tree)) {
			t.Fatalf("%s has another canonical form when packed (%v)", text, err)
		}
		written, _ := Marshal(packed)
		items, isArray := Items(packed)
		want, wantArray := tree.([]any)
		for use, same := range map[string]bool{
			"Equal":   Equal(packed, tree) && Equal(tree, packed) && !Equal(packed, []any{tree}),
			"Clone":   fmt.Sprint(Clone(packed)) == fmt.Sprint(tree),
			"Marshal": canonical(t, string(written)) == canonical(t, text),
			"Member":  Equal(Member(packed, "b"), Member(tree, "b")),
			"Items":   isArray == wantArray && slices.EqualFunc(slices.Collect(items), want, Equal),
			"Any":     maps.Equal(everything(packed), everything(tree)),
		} {
			if !same {
				t.Fatalf("%s differs for %s", use, text)
			}
		}
	}
}

func TestPackRefusesWhatParseDoes(t *testing.T) {
	dense := shapes(64 << 10)["empty objects"]
	for _, fault := range []string{
		`1`, `{"a":1,"b":1,"a":2}`, `{"a":1,"\u0061":1}`, `"\ud800"`, "\"\xff\"", `1 2`, `[1,`, `[1,]`, `{"a"`, `{1:2}`, `01`, `]`, `"`, `1}x`, `1]x`,
		strings.Repeat("[", 255) + strings.Repeat("]", 255), strings.Repeat("[", 256) + strings.Repeat("]", 256), strings.Repeat("[", 1<<20),
	} {
		for _, form := range []string{`[%s,%s]`, ` {"a":%s,"b":%s} `, `{"a":%s,"a":%s}`, `{"a":[%s,%s]}`, `%s%s`, `x%s%s`} {
			text := fmt.Appendf(nil, form, dense, fault)
			_, want := Parse(text, 256)
			if value, err := Pack(text, 256); (err == nil) != (want == nil) || err != nil && value != nil {
				t.Errorf("%.20s in %s: Pack says %v, and Parse %v", fault, form, err, want)
			}
		}
	}
}
