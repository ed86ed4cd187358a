package policy

import (
	"regexp"
	"strings"
	"sync"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/adapters/jsondoc"
)

// GoAhead returns the words with which an agent says, inside its call, that it
// means the call although it repeats the given one.
func GoAhead(call string) string { return "[not a duplicate of " + call + "]" }

var goAheadSyntax = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)\s?\[not a duplicate of ([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\]`)
})

// CutGoAhead returns the latest call that [GoAhead] words name, or "", and the
// edit that takes them out. They are read in any argument of a tool call, and
// in the text of a route that holds calls.
func (p *Plan) CutGoAhead() (call string, edit adapters.Edit) {
	rule, isTool := p.route.Text, p.Call.Method == methodTool
	if p.Observe || !isTool && (rule == nil || rule.OnSimilar != Hold) {
		return "", edit
	}
	note := func(text string) {
		if !strings.Contains(text, "]") {
			return
		}
		for _, named := range goAheadSyntax().FindAllStringSubmatch(text, -1) {
			call = max(call, strings.ToLower(named[1]))
		}
	}
	if isTool {
		yieldFields("", p.Call.Body, func(_, text string) bool { note(text); return true })
	} else {
		note(rule.Field.Text(p.view()))
	}
	if call == "" || p.signed() {
		return call, edit
	}
	view := map[string]any{inBody: jsondoc.Clone(p.Call.Body)}
	if isTool {
		return call, adapters.Edit{Body: withoutGoAhead(view[inBody])}
	}
	rule.Field.Replace(view, withoutGoAhead)
	return call, adapters.Edit{Body: view[inBody]}
}

// withoutGoAhead changes a value in place. A member that held nothing but the
// words goes too, since a tool with no text argument has no other place for them.
func withoutGoAhead(value any) any {
	switch value := value.(type) {
	case string:
		cut := goAheadSyntax().ReplaceAllString(value, "")
		if strings.HasPrefix(value, "[") && !strings.HasPrefix(cut, "[") {
			cut = strings.TrimPrefix(cut, " ")
		}
		return cut
	case []any:
		for i, item := range value {
			value[i] = withoutGoAhead(item)
		}
	case map[string]any:
		for name, member := range value {
			value[name] = withoutGoAhead(member)
			if text, _ := member.(string); text != "" && value[name] == "" {
				delete(value, name)
			}
		}
	}
	return value
}

// ReplayNotice returns what a model is told when it asks again for a tool call
// whose result it has had, or "" for any other call.
func (p *Plan) ReplayNotice(call string) string {
	if p.Call.Method != methodTool {
		return ""
	}
	notice := "Semel: this call was not sent again. It repeats call " + call + ", which has already succeeded, and the result above is that call's."
	if p.signed() || p.Call.Body == nil {
		return notice // the words could not be taken out
	}
	return notice + " If you do mean to do it once more, send it again with these words added to any text argument, or as an argument of their own: " +
		GoAhead(call) + " They are taken out before the call is sent on."
}
