package policy

import (
	_ "embed" // for defaults.yaml
	"fmt"
	"regexp"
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
	NotContent  []glob           `yaml:"not_content"`
	Credentials places           `yaml:"credentials"`
	Secrets     places           `yaml:"secrets"`
	Signed      places           `yaml:"signed"`
	AttemptKeys []*regexp.Regexp `yaml:"attempt_keys"`

	notContent nameSet
}

// places are names in the parts of a request.
type places struct {
	Authorization []glob         `yaml:"authorization"` // values of that header
	Headers       []glob         `yaml:"headers"`
	Query         []glob         `yaml:"query"`
	Body          []glob         `yaml:"body"`
	Paths         []pathTemplate `yaml:"paths"`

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
	ReadsAs   words.Sense                  `yaml:"reads_as" enum:"read,fresh,unclear,command,write"`

	Effect Effect `yaml:"effect" enum:"none,inflight,once"`
	Unread bool   `yaml:"unread"`
	Why    string `yaml:"why"`

	cited string
}

// Validate implements [decode.Validator].
func (r *defaultRule) Validate() error {
	r.cited = fmt.Sprintf("built-in rule %q: %s", r.Name, r.Why)
	return nil
}

// decide returns the first rule that holds for the call, and its citation.
func (d *defaults) decide(call *adapters.Call) (*defaultRule, string) {
	var reading *words.Reading
	for i := range d.Rules {
		rule := &d.Rules[i]
		if !rule.holds(call) {
			continue
		}
		if rule.ReadsAs == words.Unknown {
			return rule, rule.cited
		}
		if reading == nil {
			reading = new(d.read(call))
		}
		if reading.Sense == rule.ReadsAs {
			return rule, rule.cited + " (" + reading.Word + ")"
		}
	}
	panic("policy: the last rule of defaults.yaml must hold for every call")
}

func (d *defaults) read(call *adapters.Call) words.Reading {
	if call.Has(adapters.TraitProcedure) || call.Method == methodTool {
		return d.Words.Name(call.Name)
	}
	return d.Words.Path(normalPath(call.Path))
}

// holds checks every condition but how the name reads.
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
