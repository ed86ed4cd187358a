package coordstore

import (
	"errors"
	"testing"
	"time"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/policy"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func TestEveryTransitionFromEveryState(t *testing.T) {
	resolved := []Ruling{{Action: "resolved"}}
	// Attempt "mine" is the one that settles below.
	states := []struct {
		name   string
		record Record
	}{
		{"running", Record{Status: Running, Owner: "o", Attempt: "mine"}},
		{"resending", Record{Status: Running, Owner: "o", Attempt: "mine", Resends: 1}},
		{"taken over", Record{Status: Running, Owner: "p", Attempt: "theirs", Resends: 1}},
		{"pending", Record{Status: Running}},
		{"abandoned", Record{Status: Unknown, Attempt: "mine"}},
		{"unknown", Record{Status: Unknown}},
		{"resolved as failed", Record{Status: Failed, Attempt: "mine", Audit: resolved}},
		{"resolved as succeeded", Record{Status: Succeeded, Attempt: "mine", Audit: resolved}},
		{"succeeded", Record{Status: Succeeded}},
		{"failed", Record{Status: Failed}},
	}
	type step = func(Record) (Record, error)
	as := func(outcome adapters.Outcome) Settlement { return Settlement{Outcome: outcome, At: noon} }
	settling := func(o adapters.Outcome) step {
		return func(r Record) (Record, error) { return settle(r, "mine", as(o)) }
	}
	advancing := func(o adapters.Outcome) step { return func(r Record) (Record, error) { return advance(r, as(o)) } }
	resolving := func(o adapters.Outcome) step {
		return func(r Record) (Record, error) { return resolve(r, as(o), Ruling{}) }
	}

	// One letter for each state above: the next status, in capitals if the record
	// is released; "-" for no change; "!" for a refusal.
	for _, c := range []struct {
		name string
		step step
		want string
	}{
		{"settle succeeded", settling(adapters.Succeeded), "ssssssss-s"},
		{"settle failed", settling(adapters.Failed), "fu--f-ff--"},
		{"settle unknown", settling(adapters.Unknown), "uu--u-----"},
		{"settle pending", settling(adapters.Pending), "rr--r-rr--"},
		{"abandon", func(r Record) (Record, error) { return abandon(r, noon) }, "uuuu------"},
		{"resume", func(r Record) (Record, error) { return resume(r, "o", "new", noon) }, "!!!!rr!!!!"},
		{"advance succeeded", advancing(adapters.Succeeded), "---sss-ss-"},
		{"advance failed", advancing(adapters.Failed), "---fff-ff-"},
		{"advance unknown", advancing(adapters.Unknown), "---uuu-ss-"},
		{"advance pending", advancing(adapters.Pending), "----------"},
		{"resolve succeeded", resolving(adapters.Succeeded), "!!!!ss!!!!"},
		{"resolve failed", resolving(adapters.Failed), "!!!!ff!!!!"},
		{"release", func(r Record) (Record, error) { return release(r, Ruling{At: noon}) }, "!!!!!!FSSF"},
		{"undo", func(r Record) (Record, error) {
			return undoneBy(r, &Record{ID: "u", Undoes: r.ID, SettledAt: noon}), nil
		}, "RRRRUUfSSf"},
		{"outdate", func(r Record) (Record, error) { return outdate(r, noon) }, "-------SS-"},
	} {
		for i, state := range states {
			next, err := c.step(state.record)
			got := next.Status[0]
			switch {
			case errors.Is(err, errNoChange):
				got = '-'
			case errors.Is(err, ErrWrongStatus):
				got = '!'
			case next.Released:
				got -= 'a' - 'A'
			}
			if got != c.want[i] {
				t.Errorf("%s when %s: got %c, want %c", c.name, state.name, got, c.want[i])
			}
		}
	}
}

func TestWhatAnEarlierExecutionMeans(t *testing.T) {
	const window = 10 * time.Minute
	for _, c := range []struct {
		name        string
		prior, call Record
		after       time.Duration // from the prior's settling to the call's arrival
		want        Action
	}{
		{"running, however long", Record{Status: Running}, Record{}, time.Hour, Wait},
		{"failed", Record{Status: Failed}, Record{}, 0, Execute},
		{"succeeded", Record{Status: Succeeded}, Record{Agent: "b"}, window, Replay},
		{"within the margin", Record{Status: Succeeded}, Record{}, window + maxSkew, Replay},
		{"past the margin", Record{Status: Succeeded}, Record{}, window + maxSkew + 1, Execute},
		{"released", Record{Status: Succeeded, Released: true}, Record{}, 0, Execute},
		{"unknown", Record{Status: Unknown}, Record{}, window, Doubt},
		{"unknown past the window", Record{Status: Unknown}, Record{}, time.Hour, Execute},
		{"unknown on a declared route", Record{Status: Unknown, Declared: true}, Record{}, time.Hour, Doubt},

		{"inflight, overlapping", Record{Status: Succeeded, Effect: policy.Inflight}, Record{}, -1, Replay},
		{"inflight, by a clock that has stepped back", Record{Status: Succeeded, Effect: policy.Inflight}, Record{}, -5 * time.Second, Execute},
		{"inflight, delivered", Record{Status: Succeeded, Effect: policy.Inflight}, Record{}, 1, Execute},
		{"inflight, undelivered", Record{Status: Succeeded, Effect: policy.Inflight, Undelivered: true}, Record{}, window, Replay},
		{"inflight, long undelivered", Record{Status: Succeeded, Effect: policy.Inflight, Undelivered: true}, Record{}, time.Hour, Execute},
		{"inflight, unknown", Record{Status: Unknown, Effect: policy.Inflight, Declared: true}, Record{}, -1, Execute},

		{"the holder again", Record{Status: Succeeded, Effect: policy.Exclusive}, Record{}, 0, Replay},
		{"the holder with other content", Record{Status: Succeeded, Effect: policy.Exclusive}, Record{Content: "x"}, 0, Holding},
		{"a rival", Record{Status: Succeeded, Effect: policy.Exclusive}, Record{Agent: "b"}, 0, Taken},
		{"a rival while it may still fail", Record{Status: Running, Effect: policy.Exclusive}, Record{Agent: "b"}, 0, Wait},
		{"a key with other content", Record{Status: Running, Content: "x"}, Record{Content: "y"}, 0, Reused},

		{"an undo again", Record{Status: Succeeded, Undoes: "1"}, Record{Undoes: "1"}, 0, Replay},
		{"an undo of a later execution", Record{Status: Succeeded, Undoes: "1"}, Record{Undoes: "2"}, 0, Execute},
	} {
		c.prior.Window, c.prior.SettledAt, c.prior.ExpiresAt = window, noon, noon.Add(window)
		c.call.CreatedAt = noon.Add(c.after)
		if got := decide(encounter{prior: &c.prior, call: &c.call, now: c.call.CreatedAt.Add(time.Millisecond)}).Action; got != c.want {
			t.Errorf("%s: got action %d, want %d", c.name, got, c.want)
		}
	}
}

func TestAKeyIsNotReliedOnNearItsEnd(t *testing.T) {
	record := Record{Key: "k", KeyTTL: 10 * time.Hour, CreatedAt: noon}
	if !record.KeyHonoured(noon.Add(8*time.Hour)) || record.KeyHonoured(noon.Add(9*time.Hour)) {
		t.Error("the last tenth of a key's life must not be used")
	}
	if record.Key = ""; record.KeyHonoured(noon) {
		t.Error("a call that carried no key may be sent again")
	}
}
