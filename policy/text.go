package policy

import (
	"maps"
	"strings"

	"github.com/semel-proxy/semel/adapters/jsondoc"
	"github.com/semel-proxy/semel/policy/internal/freetext"
)

// maxText is the longest text that templates and the detector look at. A longer
// one is a duplicate only of its exact equal.
const maxText = 16 * kibibyte

// OnSimilar says what becomes of a call that resembles an earlier one.
type OnSimilar string

// The values of on_similar.
const (
	// Flag executes the call, and records which call it resembles.
	Flag OnSimilar = "flag"
	// Hold refuses the call until someone says that it is meant.
	Hold OnSimilar = "hold"
	// Replay takes the call for a duplicate.
	Replay OnSimilar = "replay"

	similarOff OnSimilar = "off"
)

// Text is a call's free text, ready to be compared with those of earlier calls.
type Text struct {
	Value string
	// Templated says that a template put the text's meaning in the fingerprint.
	Templated bool
	// Bucket is an HMAC, equal for calls that have the same scope, the same
	// content apart from the text, and the same numbers, ids and addresses in it.
	Bucket string

	OnSimilar OnSimilar
	Judge     *Judge // nil if the detector decides alone
	Field     string // the selector that found the text

	reading   *freetext.Reading
	threshold float64
}

// Text returns nil if the call has no text to compare.
func (p *Plan) Text(secret []byte) *Text {
	rule := p.route.Text
	if rule == nil || rule.OnSimilar == similarOff {
		return nil
	}
	value, found := rule.find(p.normalView())
	if !found {
		return nil
	}
	wordless, route := *p, *p.route
	wordless.route, route.Text = &route, &textRule{Field: rule.Field, blank: true}
	basis, _, err := wordless.basis(p.account(route.Principal))
	if err != nil {
		return nil // Identify says why
	}

	text := &Text{
		Value: value, OnSimilar: rule.OnSimilar, Judge: rule.judge, Field: rule.Field.String(),
		reading: freetext.Read(value), threshold: rule.Threshold,
	}
	_, text.Templated = rule.templates.Match(value)
	basis["anchors"] = strings.Join(text.reading.Anchors(), " ")
	text.Bucket = sign(secret, "bucket", basis)
	return text
}

// Resemblance scores an earlier text of the same bucket, up to 1. It returns 0
// for one that is not alike enough to act on.
func (t *Text) Resemblance(earlier string, templated bool) float64 {
	if t.Templated && templated {
		return 0 // both were understood, and their fingerprints differ
	}
	likeness := freetext.Compare(t.reading, freetext.Read(earlier))
	if likeness.Score < t.threshold || likeness.Vague && t.OnSimilar == Replay && t.Judge == nil {
		return 0
	}
	return likeness.Score
}

func (r *textRule) find(view map[string]any) (string, bool) {
	found := r.Field.All(view)
	if len(found) != 1 {
		return "", false
	}
	value, isText := found[0].(string)
	return value, isText && len(value) <= maxText
}

// reworded returns a normal view with a template's reading in place of the text.
func (p *Plan) reworded(view map[string]any) map[string]any {
	rule := p.route.Text
	if rule == nil {
		return view
	}
	value, found := rule.find(view)
	if !found {
		return view
	}
	meaning := map[string]any{}
	if sentence, matched := rule.templates.Match(value); matched {
		slots := map[string]any{}
		for name, slot := range sentence.Slots {
			slots[name] = slot
		}
		meaning = map[string]any{"semel:template": sentence.Template, "slots": slots}
	} else if !rule.blank {
		return view
	}
	view = maps.Clone(view)
	view[inBody] = jsondoc.Clone(view[inBody])
	rule.Field.Replace(view, func(any) any { return meaning })
	return view
}
