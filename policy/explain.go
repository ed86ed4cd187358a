package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/semel-proxy/semel/adapters/jsondoc"
	"github.com/semel-proxy/semel/policy/internal/selector"
	"github.com/semel-proxy/semel/policy/internal/words"
)

// Explanation is the makings of a fingerprint, for people. It shows no secret.
type Explanation struct {
	Scope   []Part `json:"scope"`
	Content []Part `json:"content"`
	// LeftOut is the parts of the request that do not count. Each value says why.
	LeftOut []Part `json:"left_out"`
}

// Part is a named jsondoc value. Where a selector can find it, that is its name.
type Part struct {
	Name  string `json:"name"`
	Value any    `json:"value"`
}

// Explain returns what [Plan.Identify] hashes, or the same refusal.
func (p *Plan) Explain() (Explanation, error) {
	basis, _, err := p.basis(p.account(p.route.Principal))
	if err != nil {
		return Explanation{}, err
	}
	scope, _ := basis["scope"].(map[string]any)
	delete(basis, "scope")
	if names, _ := p.route.Principal.Names(); scope["principal"] != nil && len(names) > 0 {
		if last := names[len(names)-1]; p.isSecretHeader(last) || p.isSecretPair(last) || p.isSecretField(last) {
			scope["principal"] = redacted
		}
	}
	return Explanation{Scope: scopeParts(scope), Content: p.contentParts(basis), LeftOut: p.leftOut()}, nil
}

func scopeParts(scope map[string]any) []Part {
	parts := []Part{}
	for _, name := range slices.Sorted(maps.Keys(scope)) {
		value := scope[name]
		if credentials, ok := value.(map[string]any); ok && name == "credentials" {
			value = cmp.Or(strings.Join(slices.Sorted(maps.Keys(credentials)), ", "), "none")
		}
		parts = append(parts, Part{name, value})
	}
	return parts
}

func (p *Plan) contentParts(basis map[string]any) []Part {
	if path, ok := basis["url_path"].(string); ok {
		basis["url_path"] = p.redactPath(path)
	}
	var parts []Part
	for _, name := range slices.Sorted(maps.Keys(basis)) {
		switch value := basis[name]; name {
		case inPath, inQuery, inHeaders, "secrets":
			members, _ := value.(map[string]any)
			parts = append(parts, p.headParts(name, members)...)
		case inBody:
			parts = appendLeaves(parts, "$.body", forStoring().value(value))
		case "same_by":
			parts = appendLeaves(parts, name, forStoring().value(value))
		default:
			parts = append(parts, Part{name, forStoring().value(value)})
		}
	}
	// What says where the call goes comes before what it carries.
	slices.SortStableFunc(parts, func(a, b Part) int { return strings.Count(a.Name[:1], "$") - strings.Count(b.Name[:1], "$") })
	return parts
}

func (p *Plan) headParts(root string, members map[string]any) (parts []Part) {
	for _, name := range slices.Sorted(maps.Keys(members)) {
		part := Part{selector.Member("$."+root, name), members[name]}
		switch {
		case root == "secrets":
			root, name, _ := strings.Cut(name, " ")
			part = Part{selector.Member("$."+root, name), redacted}
		case root == inHeaders && p.isSecretHeader(name), root == inQuery && p.isSecretPair(name):
			part.Value = redacted
		case root == inQuery && name == "": // under which a query that did not parse is kept
			part.Name = "query"
			part.Value, _ = p.splitQuery(p.Call.Request.URL.RawQuery)
		}
		part.Value = forStoring().value(part.Value)
		parts = append(parts, part)
	}
	return parts
}

// appendLeaves takes objects apart, and leaves arrays whole.
func appendLeaves(parts []Part, name string, value any) []Part {
	members, _ := value.(map[string]any)
	if len(members) == 0 {
		return append(parts, Part{name, value})
	}
	for _, member := range slices.Sorted(maps.Keys(members)) {
		parts = appendLeaves(parts, selector.Member(name, member), members[member])
	}
	return parts
}

func (p *Plan) leftOut() []Part {
	parts := []Part{}
	keyHeader, keyField := p.keyPlace()
	if key := p.CallerKey(); key != "" && p.chosen(key) == "" && !p.TrustsKey {
		name, why := keyField.String(), "a random key names one attempt"
		if keyHeader != "" {
			name = selector.Member("$."+inHeaders, strings.ToLower(keyHeader))
		}
		if p.route.CallerKey == keyIgnore {
			why = "caller_key is ignore"
		} else if p.Kind != "" && p.KeyForm() != "" {
			why = "another key makes a new call, but only once the first has had its reply"
		}
		parts = append(parts, Part{name, why})
	}
	switch {
	case p.TrustsKey:
		return append(parts, Part{"all else", "the key is the identity, and must always come with the same content"})
	case len(p.route.SameBy) > 0:
		return append(parts, Part{"all else", "same_by does not name it"})
	}
	view := p.view()
	for _, ignored := range p.route.Ignore {
		if len(ignored.All(view)) > 0 {
			parts = append(parts, Part{ignored.String(), "the route ignores it"})
		}
	}
	headers, _ := view[inHeaders].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if p.policy.builtin.notContent.has(name) && name != "content-type" && !strings.HasPrefix(name, "semel-") {
			parts = append(parts, Part{selector.Member("$."+inHeaders, name), "it varies by client or attempt"})
		}
	}
	return parts
}

// Difference is a part in which two calls differ. It is nil on a side that lacks it.
type Difference struct {
	Name   string `json:"name"`
	First  *any   `json:"first,omitempty"`
	Second *any   `json:"second,omitempty"`
	// Reordered says that both are arrays of the same items.
	Reordered bool `json:"reordered,omitempty"`
}

// Differences compares the parts of two calls, as finely as they line up.
func Differences(first, second []Part) []Difference {
	byName := func(parts []Part) map[string]any {
		values := make(map[string]any, len(parts))
		for _, part := range parts {
			values[part.Name] = part.Value
		}
		return values
	}
	return appendMemberDifferences([]Difference{}, byName(first), byName(second), func(name string) string { return name })
}

func appendMemberDifferences(found []Difference, first, second map[string]any, nameOf func(string) string) []Difference {
	for _, member := range distinct(slices.AppendSeq(slices.Collect(maps.Keys(first)), maps.Keys(second))) {
		a, inFirst := first[member]
		b, inSecond := second[member]
		switch {
		case !inFirst:
			found = append(found, Difference{Name: nameOf(member), Second: &b})
		case !inSecond:
			found = append(found, Difference{Name: nameOf(member), First: &a})
		default:
			found = appendDifferences(found, nameOf(member), a, b)
		}
	}
	return found
}

func appendDifferences(found []Difference, name string, first, second any) []Difference {
	if jsondoc.Equal(first, second) {
		return found
	}
	whole := Difference{Name: name, First: &first, Second: &second}
	switch a := first.(type) {
	case map[string]any:
		if b, ok := second.(map[string]any); ok {
			return appendMemberDifferences(found, a, b, func(member string) string { return selector.Member(name, member) })
		}
	case []any:
		b, _ := second.([]any)
		if len(a) != len(b) || len(a) == 0 {
			break
		}
		if whole.Reordered = jsondoc.Equal(sortItems(slices.Clone(a)), sortItems(slices.Clone(b))); whole.Reordered {
			break
		}
		for i := range a {
			found = appendDifferences(found, selector.Item(name, i), a[i], b[i])
		}
		return found
	}
	return append(found, whole)
}

// Respelling returns the entry of `fields` under which the two values are
// equal, such as "{type: decimal}", or "" if there is none.
func (d Difference) Respelling() string {
	if d.Reordered {
		return "{set: true}"
	}
	if d.First == nil || d.Second == nil {
		return ""
	}
	for _, candidate := range []struct {
		text string
		rule fieldRule
	}{
		{"{type: decimal}", fieldRule{Type: "decimal"}},
		{"{type: instant}", fieldRule{Type: "instant"}},
		{"{fold: [trim]}", fieldRule{Fold: []string{"trim"}}},
		{"{fold: [space, nfc]}", fieldRule{Fold: []string{"space", "nfc"}}},
		{"{fold: [trim, lower]}", fieldRule{Fold: []string{"trim", "lower"}}},
	} {
		if jsondoc.Equal(candidate.rule.respell(jsondoc.Clone(*d.First)), candidate.rule.respell(jsondoc.Clone(*d.Second))) {
			return candidate.text
		}
	}
	return ""
}

// ReadsAsWrite reports whether the call's name has a word that says it writes.
func (p *Plan) ReadsAsWrite() bool { return writeSense(p.reading().Sense) != words.Unknown }

// Words splits a name, such as a field's, as the built-in rules do.
func Words(name string) []string { return words.Split(name) }
