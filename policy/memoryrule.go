package policy

import (
	"slices"
	"strconv"
	"strings"

	"github.com/semel-proxy/semel/policy/internal/decode"
	"github.com/semel-proxy/semel/policy/internal/memory"
	"github.com/semel-proxy/semel/policy/internal/selector"
)

// compile turns a route into the rule that it is on this host.
func (h *memoryHost) compile(r *memoryRoute) (rule memory.Rule, err error) {
	c := memoryCompiler{field: h.Session, nested: h.Syntax == string(memory.Qdrant), at: r.Source}
	rule = memory.Rule{
		Access: memory.Access(r.Access), Field: h.Session, Syntax: memory.Syntax(h.Syntax), Sparse: r.Sparse,
		Filter: c.place("filter", r.Filter), Namespace: c.place("namespace", r.Namespace), Reveal: c.selector("reveal", r.Reveal, inBody),
	}
	for _, text := range r.Session {
		rule.Session = append(rule.Session, c.place("session", text))
	}
	others := r.Others
	if r.Namespace == "" {
		others = append(slices.Clip(others), "$.query.{session}", "$.body.{session}")
	} else if rule.Segment, err = strconv.Atoi(h.Session); err != nil || rule.Segment < 0 {
		return rule, h.Errorf("session", "session: %q is not the number of a namespace's label; the first is 0", h.Session)
	} else {
		rule.Field = "the namespace"
	}
	for _, text := range others {
		rule.Others = append(rule.Others, c.place("others", text))
	}
	for _, text := range r.Records {
		rule.Records = append(rule.Records, c.selector("records", text, inPath, inQuery, inBody))
	}
	for _, text := range r.Deny {
		rule.Deny = append(rule.Deny, c.selector("deny", text, inQuery, inHeaders, inBody))
	}
	for _, reply := range r.Reply {
		rule.Reply = append(rule.Reply, c.holder(reply, h.Use.profile.ReplyNames))
	}

	checked := len(r.Session)+len(r.Records)+len(r.Filter)+len(r.Namespace) > 0 || rule.Access == memory.Read && rule.ChecksOwners()
	if c.err == nil && !checked && rule.Access != memory.Open && r.Access != accessDeny {
		return rule, r.Errorf("access", "nothing keeps this route to a session; give it session, filter, namespace or records, or say access: open")
	}
	return rule, c.err
}

const accessDeny = "deny"

// memoryCompiler parses selectors in which {session} stands for a field's name,
// and keeps the first error.
type memoryCompiler struct {
	field  string
	nested bool // dots in the field lead into objects
	at     decode.Source
	err    error
}

func (c *memoryCompiler) spell(text, field string) string {
	names := []string{field}
	if c.nested {
		names = strings.Split(field, ".")
	}
	member := ""
	for _, name := range names {
		member = selector.Member(member, name)
	}
	return strings.ReplaceAll(text, ".{session}", member)
}

func (c *memoryCompiler) fail(key string, err error) {
	if err != nil && c.err == nil {
		c.err = c.at.Errorf(key, "%s: %v", key, err)
	}
}

// selector takes any root if it is given none.
func (c *memoryCompiler) selector(key, text string, roots ...string) (s selector.Selector) {
	var err error
	switch text = c.spell(text, c.field); {
	case text == "":
	case len(roots) == 0:
		s, err = selector.Parse(text)
	default:
		s, err = parseSelector(text, roots...)
	}
	c.fail(key, err)
	return s
}

func (c *memoryCompiler) place(key, text string) memory.Place {
	parsed := c.selector(key, text, inPath, inQuery, inHeaders, inBody)
	if parsed.IsZero() {
		return nil
	}
	place, err := memory.ParsePlace(parsed.String())
	c.fail(key, err)
	return place
}

func (c *memoryCompiler) holder(r *memoryReply, otherNames decode.Pairs[string, string]) memory.Holder {
	c.at = r.Source
	holder := memory.Holder{
		List: c.selector("list", r.List, inResult), One: c.selector("record", r.Record, inResult),
		Table: c.selector("table", r.Table, inResult), Columns: r.Columns, ID: c.selector("id", r.ID),
	}
	if r.Owner == "" {
		return holder
	}
	holder.Owner = append(holder.Owner, c.selector("owner", r.Owner))
	for _, other := range otherNames {
		if other.Key == c.field {
			holder.Owner = append(holder.Owner, c.selector("owner", c.spell(r.Owner, other.Value)))
		}
	}
	return holder
}
