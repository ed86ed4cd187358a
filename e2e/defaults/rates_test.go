//go:build bench

package defaults_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"net/url"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	operationsFile = flag.String("operations", "", "JSON lines of labelled operations, for BenchmarkOperations")
	repeatsFile    = flag.String("repeats", "", "JSON lines of recorded repeats, for BenchmarkRepeats")
)

func readLines[T any](b *testing.B, file string) (lines []T) {
	opened, err := os.Open(file)
	if err != nil {
		b.Skipf("this measures a file of your own (%v)", err)
	}
	defer opened.Close()
	for decoder := json.NewDecoder(opened); decoder.More(); {
		var line T
		if err := decoder.Decode(&line); err != nil {
			b.Fatalf("line %d: %v", len(lines)+1, err)
		}
		lines = append(lines, line)
	}
	b.ReportMetric(0, "ns/op")
	return lines
}

// operation is one line of an operations file.
type operation struct {
	Protocol, URL, Tool string
	Annotations         json.RawMessage
	Status              int
	Shape               string `json:"reply_shape"`
	// Label is read, fresh, repeatable or effect. It chooses only the order of calls.
	Label string
}

var idInPath = regexp.MustCompile(`/([\w-]*\d{3}[\w-]*|[0-9a-f]{16,})\b`)

// step returns the operation's call. Its body is the same for all, and names nobody.
func (o operation) step(count int) step {
	known := "it_42"
	body := fmt.Sprintf(`{"item_id":%q,"description":"The figures for the third quarter","count":%d}`, known, count)
	if o.Protocol == "mcp" {
		s := tool(o.Tool, body) // the file has no results, so none shows anything
		s.annotations = string(o.Annotations)
		return s
	}
	if ids := idInPath.FindAllStringSubmatch(o.URL, -1); ids != nil {
		known = ids[len(ids)-1][1]
	}
	var members []string
	for shape := range strings.SplitSeq(o.Shape, "+") {
		members = append(members, map[string]string{
			"new-id": `"id":"NEW"`, "known-id": `"id":"` + known + `"`, "token": `"token":"NEW-token"`,
			"list": `"items":[{"id":"x1"},{"id":"x2"}]`, "object": `"state":"ready"`,
		}[shape])
	}
	target, _ := url.Parse(o.URL)
	target.Scheme = "https"
	if !strings.Contains(target.Hostname(), ".") || strings.HasPrefix(target.Host, "127.") {
		target.Host = "self-hosted.test" // or it would not go by way of the stand-in
	}
	s := post(target.String(), body).answers(cmp.Or(o.Status, 200)).gives("")
	if members[0] != "" {
		s.reply = "{" + strings.Join(members, ",") + "}"
	}
	return s
}

// rate counts the trials that went wrong.
type rate struct{ wrong, of int }

// BenchmarkOperations plays each operation as its label says that it is used, and
// reports how many wanted calls were swallowed and how many duplicates were sent.
// With -v it names them.
func BenchmarkOperations(b *testing.B) {
	operations, w, rates := readLines[operation](b, *operationsFile), newWorld(b), map[string]rate{}
	count := func(o operation, what string, wrong bool) {
		r := rates[o.Protocol+"-"+what]
		if r.of++; wrong {
			r.wrong++
			if testing.Verbose() {
				fmt.Printf("%s: %s %s%s %d %s\n", what, o.Label, o.URL, o.Tool, o.Status, o.Shape)
			}
		}
		rates[o.Protocol+"-"+what] = r
	}
	for _, o := range operations {
		call := o.step(1)
		scene := w.scene(call)
		sent := func(s step) bool {
			got, _ := scene.do(b, s)
			return got == "sent"
		}
		if !sent(call) {
			b.Fatalf("%+v was not sent the first time", o)
		}
		switch o.Label {
		case "read":
			count(o, "wanted-swallowed", !sent(call))
		case "fresh":
			count(o, "wanted-swallowed", !sent(call.byAnother()))
		case "repeatable":
			count(o, "wanted-swallowed", !sent(o.step(2)) || !sent(call))
		case "effect":
			count(o, "duplicates-sent", sent(call))
			count(o, "another-agents-duplicates-sent", sent(call.byAnother()))
		default:
			b.Fatalf("%+v has no known label", o)
		}
	}
	for name, r := range rates {
		b.Logf("%s: %d of %d", name, r.wrong, r.of)
		b.ReportMetric(100*float64(r.wrong)/float64(r.of), "%"+name)
	}
}

// repeat is one line of a repeats file: calls of which the last equals an earlier one.
type repeat struct {
	Calls []struct {
		Tool      string
		Arguments json.RawMessage
		IDs       []string `json:"result_ids"`
	}
	Wanted  bool
	Repeats int // how often the last call came
}

func sameJSON(a, b string) bool {
	var first, second any
	return json.Unmarshal([]byte(a), &first) == nil && json.Unmarshal([]byte(b), &second) == nil && reflect.DeepEqual(first, second)
}

// BenchmarkRepeats plays recorded tool calls, and reports what became of the
// repeats. With -v it gives each line's fate, so that two builds can be compared.
func BenchmarkRepeats(b *testing.B) {
	repeats, w, counts := readLines[repeat](b, *repeatsFile), newWorld(b), map[string]float64{}
	for n, line := range repeats {
		var steps []step
		for _, call := range line.Calls {
			s := tool(call.Tool, string(call.Arguments))
			if len(call.IDs) > 0 {
				s.reply = fmt.Sprintf(`{"id":%q}`, call.IDs[0])
			}
			steps = append(steps, s)
		}
		// The calls between the first and its repeat come before each further repeat too.
		last := steps[len(steps)-1]
		first := slices.IndexFunc(steps[:len(steps)-1], func(s step) bool { return s.tool == last.tool && sameJSON(s.body, last.body) })
		cycle := steps[first+1:]
		last.reply = steps[max(first, 0)].reply
		cycle[len(cycle)-1] = last
		scene := w.scene(steps...)
		for i, s := range append(steps[:first+1:first+1], slices.Repeat(cycle, line.Repeats)...) {
			got, _ := scene.do(b, s)
			if i <= first || (i-first)%len(cycle) != 0 {
				continue
			}
			fate := map[bool]string{true: "wanted", false: "duplicates"}[line.Wanted] + map[bool]string{true: "-sent", false: "-stopped"}[got == "sent"]
			if counts[fate]++; testing.Verbose() {
				fmt.Printf("line %d: %s %s\n", n+1, fate, s.tool)
			}
		}
	}
	for name, count := range counts {
		b.ReportMetric(count, name)
	}
}
