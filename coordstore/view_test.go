package coordstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/semel-proxy/semel/adapters"
)

// during runs a job until the test ends.
func during(t testing.TB, job func(context.Context)) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		job(t.Context())
	}()
	t.Cleanup(func() { <-done })
}

// showsSoon waits until a view gives what is wanted.
func showsSoon[T any](t *testing.T, v *View, want T, got func() T) {
	t.Helper()
	for patience := time.After(time.Minute); ; {
		_, changed := v.State()
		difference := cmp.Diff(want, got())
		if difference == "" {
			return
		}
		select {
		case <-changed:
		case <-patience:
			t.Fatalf("the view differs (-want +got):\n%s", difference)
		}
	}
}

func wantListed(t *testing.T, v *View, f Filter, want ...string) {
	t.Helper()
	showsSoon(t, v, want, func() (ids []string) {
		for f, more := f, true; more; {
			page, err := v.Calls(t.Context(), f)
			if err != nil && !errors.Is(err, ErrLoading) {
				t.Fatal(err)
			}
			for _, record := range page.Items {
				ids = append(ids, record.ID)
			}
			f.Cursor, more = page.Cursor, page.Cursor != ""
		}
		return ids
	})
}

func TestViewFindsCalls(t *testing.T) {
	t.Parallel()
	p := join(t, startEtcd(t, 0))
	call := func(agent, operation, result string) string {
		return p.run(t, intentFor(agent+operation, func(i *Intent) { i.Record.Agent, i.Record.Operation = agent, operation }), result)
	}
	loaded := call("Support-1", "POST /refunds", "order ONE")
	v := p.NewView()
	during(t, v.Run)
	wantListed(t, v, Filter{}, loaded)
	second, third := call("support-2", "POST /refunds", "order two"), call("support-2", "book", "order one more")

	wantListed(t, v, Filter{Limit: 1}, third, second, loaded)
	wantListed(t, v, Filter{Agent: "support-2", State: "succeeded"}, third, second)
	wantListed(t, v, Filter{Search: "SUPPORT refund"}, second, loaded)
	wantListed(t, v, Filter{Search: second[24:]}, second)
	wantListed(t, v, Filter{Operation: "post /"}, second, loaded)
	wantListed(t, v, Filter{Operation: "support"})
	wantListed(t, v, Filter{Contains: "Order One", Limit: 1}, third, loaded)
	wantListed(t, v, Filter{Search: "order"}) // the view has no body
	wantListed(t, v, Filter{Since: time.Now()})
}

func TestViewSurvivesCompaction(t *testing.T) {
	t.Parallel()
	p := join(t, startEtcd(t, 0))
	v := p.NewView()
	gone, kept := p.run(t, intentFor("gone"), ""), p.run(t, intentFor("kept"), "")

	// A watch ends, and the history from which it would resume is compacted.
	ctx, interrupt := context.WithCancel(t.Context())
	reached := make(chan int64)
	go func() {
		revision, _ := v.watch(ctx, v.calls, 0)
		reached <- revision
	}()
	wantListed(t, v, Filter{}, kept, gone)
	interrupt()
	revision := <-reached
	missed := p.run(t, intentFor("missed"), "")
	must(p.client.Compact(t.Context(), must(p.client.Delete(t.Context(), callsPrefix+gone)).Header.Revision))
	if _, err := v.watch(t.Context(), v.calls, revision); !errors.Is(err, rpctypes.ErrCompacted) {
		t.Fatalf("resuming gave %v", err)
	}

	during(t, func(ctx context.Context) { v.follow(ctx, v.calls, revision) })
	wantListed(t, v, Filter{}, missed, kept)
	later := p.run(t, intentFor("later"), "")
	must(p.client.Delete(t.Context(), callsPrefix+kept))
	wantListed(t, v, Filter{}, later, missed)
	// A listing would hide a row whose key is gone, but a sum does not.
	showsSoon(t, v, 2, func() int { return len(must(v.find(t.Context(), v.calls, Filter{})).Items) })
}

func TestViewNoticesADeadOwner(t *testing.T) {
	t.Parallel()
	endpoint := startEtcd(t, 0)
	dying, p := join(t, endpoint), join(t, endpoint)
	v := p.NewView()
	during(t, v.Run)
	orphan := dying.want(t, Execute, intentFor("orphan")).Record.ID
	living := p.want(t, Execute, intentFor("living"))
	defer living.Attempt.Settle(success(""))
	dying.resign()
	wantListed(t, v, Filter{State: "unknown"}, orphan)
	wantListed(t, v, Filter{State: "running"}, living.Record.ID)
}

func TestViewSumsAgreeWithTheStore(t *testing.T) {
	t.Parallel()
	p := join(t, startEtcd(t, 0))
	v := p.NewView()
	during(t, v.Run)
	id := p.run(t, intentFor("f"), "")
	for _, event := range []Event{
		{Call: id, Mark: adapters.Replayed, Agent: "b"},
		{Call: id, Mark: adapters.Replayed, Agent: "b"},
		{Call: id, Mark: adapters.Replayed, Agent: "b", Observed: true},
		{Mark: adapters.Refused, Code: adapters.SessionMismatch, Agent: "b", Session: "s0"},
		{Code: LeakStopped, Agent: "c", Session: "s1"},
		{Code: ReadThenWritten, Agent: "d", Session: "s9"},
	} {
		p.Note(event)
	}
	p.NoteVisit("s2", "reader")
	for i := range 5 {
		if err := p.UpdateMemory(t.Context(), []MemoryRef{{Record: fmt.Sprint("m", i)}}, func(ref MemoryRef, _ *MemoryEntry) (*MemoryEntry, error) {
			return &MemoryEntry{MemoryRef: ref, Session: fmt.Sprint("s", i%2), Agent: "a", At: time.Now().UTC()}, nil
		}); err != nil {
			t.Fatal(err)
		}
	}
	if err := p.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}

	showsSoon(t, v, []*Share{{"b", Tally{Replayed: 2, Refused: 1, Observed: 1}}, {"a", Tally{Executed: 1}}}, func() []*Share {
		return must(v.Overview(t.Context(), time.Now(), time.Minute, 60)).Agents
	})
	showsSoon(t, v, Attention{LeaksStopped: 1}, func() Attention { return v.Attention(time.Time{}) })
	sessions := must(p.Sessions(t.Context()))
	for _, session := range sessions {
		session.LastSeen = session.LastSeen.Truncate(time.Microsecond)
	}
	showsSoon(t, v, sessions, func() []*Session {
		first := must(v.Sessions(t.Context(), Filter{Limit: 2}))
		return slices.Concat(first.Items, must(v.Sessions(t.Context(), Filter{Cursor: first.Cursor})).Items)
	})
	if owners := must(v.Sessions(t.Context(), Filter{Search: "m3"})).Items; len(sessions) != 3 || len(owners) != 1 || owners[0].ID != "s1" || owners[0].RecordCount != 2 {
		t.Errorf("of %d sessions, record m3 is in %+v", len(sessions), owners)
	}
}
