package selector

import (
	"maps"
	"testing"

	"github.com/theory/jsonpath/spec"

	"github.com/semel-proxy/semel/adapters/jsondoc"
)

func (t *Tree) collect(found map[string]bool, path spec.NormalizedPath) {
	if t == nil {
		return
	}
	if t.Selected() {
		found[path.String()] = true
	}
	for name := range t.members {
		t.Member(name).collect(found, append(path, spec.Name(name)))
	}
	for i := range t.items {
		t.Item(i).collect(found, append(path, spec.Index(i)))
	}
}

func TestATreeHasWhatTheLibraryFinds(t *testing.T) {
	document, err := jsondoc.Parse([]byte(`{"a":{"a":{"b":1},"b":[0,1,2,3,4,5,6]},"":[{"n":1},{"n":2,"a":[[1]]}],"0":1,"n":2}`), jsondoc.MaxDepth)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		`$`, `$.*`, `$..*`, `$..a`, `$..a..b`, `$..a.*`, `$..['']`, `$..[0]`, `$..[-1]`, `$..[9,-9]`, `$['n','a'].b`, `$.none`,
		`$..[1:5:2]`, `$..[::-2]`, `$..[5:1:-3]`, `$..[-3:]`, `$..[::0]`, `$..[?@.n == $.n]`, `$..[?@ > 3]`, `$..[*]..[0]`,
	} {
		s, err := Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		got, want := map[string]bool{}, map[string]bool{}
		Find([]Selector{s}, document).collect(got, nil)
		for path := range s.locate(document).Paths() {
			want[path.String()] = true
		}
		if !maps.Equal(got, want) {
			t.Errorf("%s finds %v, want %v", text, got, want)
		}
	}
}
