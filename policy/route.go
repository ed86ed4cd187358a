package policy

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/semel-proxy/semel/policy/internal/decode"
	"github.com/semel-proxy/semel/policy/internal/selector"
)

// route is the rules for the calls that it matches. A key that is absent must
// leave its field zero, which is how a profile's value shows through.
type route struct {
	decode.Source `yaml:"-"`
	// The route's name in logs, records and other routes. The default is its match, in one line.
	Name string `yaml:"name"`
	// The calls that the route is for.
	Match match `yaml:"match" required:"true"`
	// How duplicates are treated. The default is once; auto leaves it to the built-in rules.
	Effect Effect `yaml:"effect" enum:"none,inflight,once,exclusive,auto"`
	settings
	// What the call does. Routes with one operation and equal same_by values make the same call. The default is the name.
	Operation string `yaml:"operation"`
	// Named values that identify the call, in place of its whole content.
	SameBy decode.Pairs[string, callSelector] `yaml:"same_by"`
	// Parts of the call that do not tell it from another.
	Ignore []callSelector `yaml:"ignore"`
	// Spellings of a field that mean the same.
	Fields decode.Pairs[callSelector, fieldRule] `yaml:"fields"`
	// A field of prose, and how its rewordings are recognised.
	Text *textRule `yaml:"text"`
	// A group that stands in for the credentials: any caller under this policy may get another's result.
	Share string `yaml:"share"`
	// A value that stands in for the credentials, for when those change from call to call.
	Principal callSelector `yaml:"principal"`
	// Where the call names its task, if no flag, header or baggage does.
	Task callSelector `yaml:"task"`
	// Where the call names its session, if no flag, header or baggage does.
	Session callSelector `yaml:"session"`
	// What the caller's own idempotency key means. The default, auto, leaves out a random key and keeps any other.
	CallerKey string `yaml:"caller_key" enum:"auto,ignore,trust"`
	// Where the upstream takes an idempotency key, and how long it honours one.
	UpstreamKey *upstreamKey `yaml:"upstream_key"`
	// HTTP statuses with which the upstream says that it did nothing.
	NotExecutedOn []status `yaml:"not_executed_on"`
	// A reply that looks like success is a failure if this finds something other than false or null.
	FailedWhen []resultSelector `yaml:"failed_when"`
	// A reply proves nothing if this finds something other than false or null.
	UnknownWhen []resultSelector `yaml:"unknown_when"`
	// Calls that undo this one, after which it may execute again.
	UndoneBy []undoRule `yaml:"undone_by"`
	// A read that shows whether a call whose outcome is unknown had its effect.
	Verify *verifyRule `yaml:"verify"`
	// The call that makes up for this one when its task is aborted.
	Compensate *compensateRule `yaml:"compensate"`
	// With envelope, callers get {ok, status, data, text, error} in place of the upstream's body.
	Result string `yaml:"result" enum:"raw,envelope"`

	undoes []undoLink // the rules of other routes that name this one
	// ofProfile says that the effect is a profile's, and so is only evidence.
	ofProfile bool
}

// Validate implements [decode.Validator].
func (r *route) Validate() error {
	r.Name = cmp.Or(r.Name, r.Match.String(), "any")
	switch {
	case r.Has("same_by") && len(r.SameBy) == 0:
		return r.Errorf("same_by", "same_by is empty, which would make all calls the same; name at least one value")
	case r.Effect == Exclusive && len(r.SameBy) == 0:
		return r.Errorf("effect", "effect: exclusive needs same_by, to say what is held")
	case r.Effect == Exclusive && r.CallerKey == keyTrust:
		return r.Errorf("caller_key", "caller_key: trust does not go with effect: exclusive, whose identity is same_by")
	case r.Share != "" && !r.Principal.IsZero():
		return r.Errorf("principal", "principal and share both stand in for the credentials; give one of them")
	}
	for _, field := range r.Fields {
		if _, _, named := field.Key.Parent(); field.Value.Default != nil && !named {
			return field.At.Errorf("%s must end in a field's name to have a default", field.Key)
		}
	}
	return cmp.Or(r.checkText(), r.checkPlaceholders(), r.checkOwnCalls())
}

// checkPlaceholders refuses a selector of a placeholder that no path has.
func (r *route) checkPlaceholders() error {
	check := func(at decode.Position, s selector.Selector) error { return r.Match.checkPlaceholder(at, s) }
	errs := []error{
		check(r.At("principal"), r.Principal.Selector),
		check(r.At("task"), r.Task.Selector),
		check(r.At("session"), r.Session.Selector),
	}
	for _, value := range r.SameBy {
		errs = append(errs, check(value.At, value.Value.Selector))
	}
	for _, field := range r.Fields {
		errs = append(errs, check(field.At, field.Key.Selector))
	}
	for _, ignored := range r.Ignore {
		errs = append(errs, check(r.At("ignore"), ignored.Selector))
	}
	return cmp.Or(errs...)
}

// checkPlaceholder refuses a selector of a placeholder that none of the paths has.
func (m *match) checkPlaceholder(at decode.Position, s selector.Selector) error {
	names, _ := s.Names()
	if len(names) < 2 || names[0] != inPath ||
		slices.ContainsFunc(m.Path, func(t pathTemplate) bool { return slices.Contains(t.names, names[1]) }) {
		return nil
	}
	return at.Errorf("%s finds nothing: the path of the match %q has no {%s}", s, m.String(), names[1])
}

func (r *route) operation() string { return cmp.Or(r.Operation, r.Name) }

// checkOperations refuses routes that claim one operation but whose calls could
// never be the same.
func checkOperations(routes []*route) error {
	first := map[string]*route{}
	for _, r := range routes {
		if len(r.SameBy) == 0 {
			continue
		}
		earlier := cmp.Or(first[r.operation()], r)
		first[r.operation()] = earlier
		if want := earlier.sameByNames(); want != r.sameByNames() {
			return r.Errorf("same_by", "same_by must have the same names as in route %q, which has the same operation: %s", earlier.Name, want)
		}
	}
	return nil
}

func (r *route) sameByNames() string {
	names := make([]string, len(r.SameBy))
	for i, value := range r.SameBy {
		names[i] = value.Key
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}

// over returns the route with a profile's rule showing through wherever the
// route says nothing.
func (r *route) over(base *route) *route {
	laid := *r
	fillFrom(&laid, base)
	fillFrom(&laid.settings, &base.settings)
	laid.Match, laid.Operation = r.Match, r.Operation
	laid.Ignore = slices.Concat(base.Ignore, r.Ignore)
	laid.UnknownWhen = slices.Concat(base.UnknownWhen, r.UnknownWhen)
	laid.UpstreamKey = r.UpstreamKey.over(base.UpstreamKey)
	if len(r.Match.Path) > 0 || len(r.Match.Name) > 0 {
		// The profile knows best which of a host's calls are reads, but whoever
		// names one endpoint means to guard it.
		laid.Effect = r.Effect
	} else {
		laid.ofProfile = r.Effect == "" && len(r.SameBy) == 0 && r.Text == nil
	}
	return &laid
}

// fillFrom gives each exported field that is not set its value in base.
func fillFrom[T any](value, base *T) {
	to, from := reflect.ValueOf(value).Elem(), reflect.ValueOf(base).Elem()
	for i := range to.NumField() {
		if field := to.Field(i); field.CanSet() && field.IsZero() {
			field.Set(from.Field(i))
		}
	}
}
