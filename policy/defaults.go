package policy

import (
	"cmp"
	_ "embed" // for defaults.yaml
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/policy/internal/decode"
	"github.com/semel-proxy/semel/policy/internal/words"
)

//go:embed defaults.yaml
var defaultsFile []byte

// defaults is defaults.yaml, which explains its own parts.
type defaults struct {
	Rules       []defaultRule    `yaml:"rules"`
	Words       words.Vocabulary `yaml:"words"`
	Fields      fieldNames       `yaml:"fields"`
	NotContent  []glob           `yaml:"not_content"`
	Credentials places           `yaml:"credentials"`
	Secrets     places           `yaml:"secrets"`
	Unstored    []glob           `yaml:"unstored"`
	Unshown     []glob           `yaml:"unshown"`
	AttemptKeys []attemptKey     `yaml:"attempt_keys"`

	notContent nameSet
}

// places are names in the parts of a request.
type places struct {
	Headers []glob         `yaml:"headers"`
	Query   []glob         `yaml:"query"`
	Body    []glob         `yaml:"body"`
	Paths   []pathTemplate `yaml:"paths"`

	headers, query, body nameSet
}

// Validate implements [decode.Validator].
func (p *places) Validate() error {
	p.headers, p.query, p.body = newNameSet(p.Headers), newNameSet(p.Query), newNameSet(p.Body)
	return nil
}

// Validate implements [decode.Validator].
func (d *defaults) Validate() error {
	d.notContent = newNameSet(d.NotContent)
	return nil
}

var builtinDefaults = sync.OnceValue(func() *defaults {
	d := new(defaults)
	mustDecode("defaults.yaml", defaultsFile, d)
	return d
})

// mustDecode reads an embedded file, whose faults no user can mend.
func mustDecode(name string, text []byte, into any) {
	if err := decode.File(name, text, into); err != nil {
		panic(err)
	}
}

// defaultRule gives an effect to undeclared calls.
type defaultRule struct {
	Name string `yaml:"name"`

	Protocol  []string                     `yaml:"protocol"`
	Method    []string                     `yaml:"method"`
	Host      []hostPattern                `yaml:"host"`
	Path      []pathTemplate               `yaml:"path"`
	Query     []string                     `yaml:"query"`
	Header    decode.Pairs[string, []glob] `yaml:"header"`
	Trait     []adapters.Trait             `yaml:"trait"`
	Malformed bool                         `yaml:"malformed"`
	ReadsAs   []words.Sense                `yaml:"reads_as"`
	Anonymous bool                         `yaml:"anonymous"` // the request names nobody
	Plain     bool                         `yaml:"plain"`     // it carries no file
	Keyed     bool                         `yaml:"keyed"`     // it has a key that no SDK made

	Effect Effect `yaml:"effect" enum:"none,inflight,once,auto"`
	Kind   Kind   `yaml:"kind" enum:"effect,change,handle,other,open"`
	Writes bool   `yaml:"writes"`
	Unread bool   `yaml:"unread"`
	Why    string `yaml:"why"`

	cited string
}

// Validate implements [decode.Validator].
func (r *defaultRule) Validate() error {
	r.cited = fmt.Sprintf("built-in rule %q: %s", r.Name, r.Why)
	return nil
}

// decide returns the first rule that holds for the call, and the word in the
// call's name that it went by, if any.
func (d *defaults) decide(p *Plan) (rule *defaultRule, word string) {
	for i := range d.Rules {
		switch rule = &d.Rules[i]; {
		case !rule.holds(p.Call),
			rule.ReadsAs != nil && !slices.Contains(rule.ReadsAs, p.reading().Sense),
			rule.Anonymous && p.namesSomeone("name"),
			rule.Plain && (p.Call.Opaque || strings.HasPrefix(p.Call.Format, "multipart/")),
			rule.Keyed && !p.hasOwnKey():
		case rule.ReadsAs != nil:
			return rule, " (" + p.reading().Word + ")"
		default:
			return rule, ""
		}
	}
	panic("policy: the last rule of defaults.yaml must hold for every call")
}

// reading returns what the call's name says.
func (p *Plan) reading() words.Reading {
	if p.read == nil {
		p.read = new(p.policy.builtin.read(p.Call))
	}
	return *p.read
}

func (d *defaults) read(call *adapters.Call) words.Reading {
	if !call.Has(adapters.TraitProcedure) && call.Method != methodTool {
		return d.Words.Path(normalPath(call.Path))
	}
	reading := d.Words.Name(call.Name)
	if call.Has(adapters.TraitMutation) && (reading.Sense == words.Read && !reading.Verb || reading.Sense == words.Unclear) {
		reading.Sense = words.Unknown // checkIn
	}
	arguments, _ := call.Body.(map[string]any)
	if call.Method != methodTool || reading.Sense == words.Read {
		return reading
	}
	for _, name := range d.Fields.Operation {
		verb, _ := arguments[name].(string)
		if asked := d.Words.Name(verb); asked.Sense == words.Command || asked.Sense == words.Read {
			asked.Sense, asked.Object = words.Command, cmp.Or(asked.Object, reading.Object)
			return asked
		}
	}
	return reading
}

// holds checks the conditions on the call's head.
func (r *defaultRule) holds(call *adapters.Call) bool {
	switch {
	case r.Protocol != nil && !slices.Contains(r.Protocol, call.Protocol),
		r.Method != nil && !slices.Contains(r.Method, call.Method),
		r.Trait != nil && !slices.ContainsFunc(r.Trait, call.Has),
		r.Query != nil && !slices.ContainsFunc(r.Query, call.Query.Has),
		r.Malformed && call.Malformed == nil:
		return false
	}
	for _, header := range r.Header {
		values := call.Request.Header[header.Key] // which defaults.yaml spells as net/http does
		if len(values) == 0 || !anyGlob(header.Value, strings.ToLower(values[0])) {
			return false
		}
	}
	if r.Host == nil && r.Path == nil {
		return true
	}
	_, ok := (&match{Host: r.Host, Path: r.Path}).bindURL(call)
	return ok
}
