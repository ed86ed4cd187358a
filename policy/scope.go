package policy

import (
	"maps"
	"strings"
)

// credentials returns all that says who is calling, by where it was found. A
// stdio server holds its credentials itself, so it stands for them.
func (p *Plan) credentials() map[string]any {
	names, request := &p.policy.builtin.Credentials, p.Call.Request
	found := map[string]any{}
	for name, values := range request.Header {
		if name = strings.ToLower(name); names.headers.has(name) {
			found["header "+name] = signer(strings.Join(values, ", "))
		}
	}
	for name, values := range p.Call.Query {
		if names.query.has(strings.ToLower(name)) {
			found["query "+name] = oneOrMany(values)
		}
	}
	if user := request.URL.User; user != nil {
		found["user"] = user.String()
	}
	if request.URL.Scheme == "stdio" {
		found["server"] = p.Call.Host
	}
	return found
}

// signer reduces an AWS signature, which is new for every attempt, to its
// access key. Any other credential is returned whole.
func signer(credential string) string {
	if !strings.HasPrefix(credential, "AWS4-") {
		return credential
	}
	_, scope, named := strings.Cut(credential, "Credential=")
	if key, _, dated := strings.Cut(scope, "/"); named && dated {
		return "AWS4 " + key
	}
	return credential
}

// account says in whose name the upstream acts. A principal that is not found
// must not make callers equal, so the credentials serve then.
func (p *Plan) account(principal callSelector) map[string]any {
	if !principal.IsZero() {
		if value, found := principal.Value(p.view()); found && value != "" {
			return map[string]any{"principal": looseNumbers(value)}
		}
	}
	return map[string]any{"credentials": p.credentials()}
}

// owner says who may get the result of a call under route r. It is the account,
// unless the route widens that.
func owner(r *route, account map[string]any) map[string]any {
	switch {
	case r.Effect == Exclusive:
		return map[string]any{}
	case r.Share != "":
		return map[string]any{"share": r.Share}
	default:
		return maps.Clone(account)
	}
}

// scope returns the bounds within which equal calls are duplicates.
func (p *Plan) scope(account map[string]any) map[string]any {
	scope := owner(p.route, account)
	switch {
	case p.Effect == Exclusive:
	case p.Task != "":
		scope["task"] = p.Task
	case p.Session != "":
		scope["session"] = p.Session
	}
	if p.memory != nil {
		scope["session"] = p.Session
	}
	if p.Effect == Inflight {
		scope["agent"] = p.Agent
	}
	return scope
}
