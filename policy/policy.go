// Package policy decides what a call is: whether it is guarded, which other
// calls it is the same as, and what its reply proves. It does no I/O and reads
// no clock.
//
// [Load] reads a policy file. [Policy.Plan] finds the route, profile or
// built-in rule for a call, and the [Plan] answers all later questions:
//
//	plan := p.Plan(call, caller)
//	if plan.NeedsBody {
//		// Read the body, decode the call again, and plan again.
//	}
//	if plan.Effect != policy.None {
//		identity, err := plan.Identify(secret)
//		…
//	}
//
// In doubt, two calls are different: a missed duplicate leaves things as they
// were without Semel, while a false merge swallows a call.
package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/semel-proxy/semel/policy/internal/decode"
)

// Policy is a loaded policy file. It is immutable, and so safe for concurrent use.
type Policy struct {
	config   config
	builtin  *defaults
	profiles []placedProfile
}

// Load reads a policy. Empty text gives the defaults. An error begins with the
// file's name, a line and a column.
func Load(file string, text []byte) (*Policy, error) {
	p := &Policy{builtin: builtinDefaults()}
	if err := decode.File(file, text, &p.config); err != nil {
		return nil, err
	}
	p.profiles = placeProfiles(p.config.Profiles)
	return p, nil
}

// Limits are the sizes past which Semel treats a call differently.
type Limits struct {
	Request       int64 // a guarded request with a longer body is refused
	Parse         int64 // a longer body is hashed as it is
	Result        int64 // a result that is longer, compressed, is not stored
	StoredRequest int64 // nor is a longer request
	Depth         int   // a body with more levels is hashed as it is
	Calls         int   // with this many guarded calls under way, more are refused
	Memory        int64 // that requests and replies may hold, in any form
}

// Limits returns the policy's limits.
func (p *Policy) Limits() Limits {
	set := p.config.Limits
	request := int64(cmp.Or(set.Request, 256*mebibyte))
	return Limits{
		Request:       request,
		Parse:         min(int64(cmp.Or(set.Parse, 8*mebibyte)), request),
		Result:        int64(cmp.Or(set.Result, mebibyte)),
		StoredRequest: int64(cmp.Or(set.StoredRequest, 256*kibibyte)),
		Depth:         cmp.Or(set.Depth, 256),
		Calls:         cmp.Or(set.Calls, 4096),
		Memory:        int64(cmp.Or(set.Memory, 256*mebibyte)),
	}
}

// Retention is how long records are kept past their window.
func (p *Policy) Retention() time.Duration { return p.config.Retention.or(day) }

// Tunnels reports whether connections to host:port must not be decrypted.
func (p *Policy) Tunnels(hostport string) bool {
	at := addressOf(hostport, "https")
	return slices.ContainsFunc(p.config.Tunnel, at.matches)
}
