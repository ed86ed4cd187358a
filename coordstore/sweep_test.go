package coordstore

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/policy"
)

func TestASweepLeavesOnlyWhatStillCounts(t *testing.T) {
	t.Parallel()
	p := join(t, startEtcd(t, 0))
	var spent []string
	for i := range 70 { // more than one batch
		id := p.run(t, intentFor(fmt.Sprint("old", i), func(intent *Intent) { intent.Request = &Request{} }), "", fmt.Sprint("h", i))
		p.Note(Event{Call: id})
		spent = append(spent, id)
	}
	p.Note(Event{Code: adapters.TooLarge})
	must(p.Release(t.Context(), spent[0], "op", ""))
	p.run(t, intentFor("old0", func(intent *Intent) { intent.Record.Window = 0 }), "held for good", "h0")
	p.want(t, Execute, intentFor("running"))
	<-p.want(t, Execute, intentFor("unknown", func(intent *Intent) { intent.Record.Declared = true })).Attempt.Settle(Settlement{Outcome: adapters.Unknown, At: time.Now()})
	for _, effect := range []policy.Effect{policy.Once, policy.Inflight} { // unknown, and in nobody's way
		verdict := p.want(t, Execute, intentFor(string(effect), func(intent *Intent) {
			intent.Record.Effect, intent.Record.Declared, intent.Undoes = effect, effect == policy.Inflight, []string{"nothing"}
		}))
		<-verdict.Attempt.Settle(Settlement{Outcome: adapters.Unknown, At: time.Now()})
		spent = append(spent, verdict.Record.ID)
	}
	if err := p.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}

	for _, c := range []struct {
		after   time.Duration
		records int
	}{{59 * time.Minute, 75}, {119 * time.Minute, 73}, {121 * time.Minute, 3}} {
		if err := p.sweep(t.Context(), time.Now().Add(c.after), time.Hour); err != nil {
			t.Fatal(err)
		}
		if n := len(p.dump(t, callsPrefix)); n != c.records {
			t.Errorf("after %s: %d records, want %d", c.after, n, c.records)
		}
	}
	left := strings.Replace(fmt.Sprint(p.dump(t, root)), `"follows":"`+spent[0], "", 1)
	for _, trace := range append(spent, eventsPrefix) {
		if strings.Contains(left, trace) {
			t.Errorf("%s is left behind", trace)
		}
	}
	p.want(t, Replay, intentFor("old0"))
	if must(p.follow(t.Context(), []string{"h0"}))[0].id == "" {
		t.Error("a later execution lost its handle")
	}
}

func TestOneProcessTakesARoundAndCompacts(t *testing.T) {
	t.Parallel()
	endpoint := startEtcd(t, 0)
	a, b := join(t, endpoint), join(t, endpoint)
	must(a.round(t.Context(), time.Hour, time.Hour))
	first := must(a.lastTurn(t.Context()))
	if must(b.round(t.Context(), time.Hour, time.Hour)); must(b.lastTurn(t.Context())).revision != first.revision {
		t.Error("a round was taken before it was due")
	}

	must(b.takeTurn(t.Context(), first, time.Now()))
	if _, err := a.takeTurn(t.Context(), first, time.Now()); !errors.Is(err, errOvertaken) {
		t.Errorf("two processes took one turn: %v", err)
	}
	must(b.round(t.Context(), time.Hour, time.Hour))
	if _, err := a.client.Get(t.Context(), metaKey, clientv3.WithRev(first.revision)); !errors.Is(err, rpctypes.ErrCompacted) {
		t.Errorf("reading old history: %v", err)
	}
}

func TestListingsAreNewestFirstAndEventsAreCounted(t *testing.T) {
	t.Parallel()
	p := join(t, startEtcd(t, 0))
	old := Record{ID: idAt(time.Now().AddDate(-2, 0, 0)) + "-old", Fingerprint: "0", Status: Unknown}
	must(p.client.Do(t.Context(), putJSON(callsPrefix+old.ID, old)))
	var id string
	for _, name := range []string{"1", "2", "3"} {
		id = p.run(t, intentFor(name), "+")
	}
	for want, query := range map[string]Query{
		"3210": {},
		"3+2+": {Limit: 2, Results: true},
		"0":    {Limit: 1, Match: func(r *Record) bool { return r.Status == Unknown }},
	} {
		got := ""
		for _, record := range must(p.Calls(t.Context(), query)) {
			if got += record.Fingerprint; record.Result != nil {
				got += record.Result.Text
			}
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}

	for range 5 {
		p.Note(Event{Call: id, Mark: adapters.Replayed})
	}
	if err := p.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
	total := 0
	for _, event := range must(p.Events(t.Context(), id)) {
		total += event.Count
	}
	if total != 5 {
		t.Errorf("%d replays are noted", total)
	}
}
