package coordstore

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/semel-proxy/semel/adapters"
)

// turn claims a write of the one document, and waits for its turn.
func (p *process) turn(ctx context.Context, write string, wait time.Duration, onWait func()) (*Turn, error) {
	verdict, err := p.Claim(ctx, intentFor(write))
	if err != nil {
		return nil, err
	}
	return verdict.Attempt.AwaitTurn(ctx, &Want{
		Key: "k", Document: Version{Resource: "page", ID: "7"}, OnWait: onWait,
		Until: time.Now().Add(wait), Timeout: time.Hour, SettlesIn: time.Hour,
	})
}

func TestWritesTakeTheirTurnsAsTheyCame(t *testing.T) {
	t.Parallel()
	endpoint := startEtcd(t, 0)
	processes := []*process{join(t, endpoint), join(t, endpoint)}
	p := processes[0]
	first := must(p.turn(t.Context(), "first", 0, nil))

	impatient, hangUp := context.WithCancel(t.Context())
	if _, err := p.turn(impatient, "impatient", time.Hour, hangUp); !errors.Is(err, context.Canceled) {
		t.Fatalf("a caller that hung up got %v", err)
	}
	must(0, p.Flush(t.Context()))
	served := make(chan int)
	for i := range 4 {
		go func() {
			turn := must(processes[i%2].turn(t.Context(), fmt.Sprint(i), time.Hour, nil))
			number := int(turn.Prior.Writes) - i
			<-turn.End(adapters.Succeeded, i == 0)
			served <- number
		}()
		for len(p.dump(t, queuesPrefix)) <= i {
			time.Sleep(time.Millisecond)
		}
	}
	<-first.End(adapters.Failed, false)
	for range 4 {
		if off := <-served; off != 0 {
			t.Errorf("a write was served %d places from its own", off)
		}
	}
	if got := must(p.Versions(t.Context())); len(got) != 1 || got[0].Writes != 4 || got[0].Merges != 1 || got[0].Held {
		t.Errorf("%+v", got)
	}
}

func TestAnUnknownWriteHoldsItsDocumentUntilItIsSwept(t *testing.T) {
	t.Parallel()
	p := join(t, startEtcd(t, 0))
	unsettled := func(agent string) bool { return must(p.Glance(t.Context(), Reader{Key: "k", Agent: agent})).Unsettled }
	turn := must(p.turn(t.Context(), "first", 0, nil))
	if unsettled("a") {
		t.Error("a write that this process still waits for is unsettled")
	}
	<-turn.End(adapters.Unknown, false)
	if !unsettled("a") || unsettled("b") {
		t.Error("an unknown write is not its own reader's alone")
	}
	if _, err := p.turn(t.Context(), "second", 0, nil); !errors.Is(err, ErrNoTurn) {
		t.Errorf("the next write got %v", err)
	}

	for _, c := range []struct {
		after           time.Duration
		holds, versions int
	}{{59 * time.Minute, 1, 1}, {61 * time.Minute, 0, 1}, {121 * time.Minute, 0, 0}} {
		must(0, p.sweepVersions(t.Context(), time.Now().Add(c.after), 2*time.Hour))
		if holds, versions := len(p.dump(t, holdsPrefix)), len(p.dump(t, versionsPrefix)); holds != c.holds || versions != c.versions {
			t.Errorf("after %s: %d holds and %d versions", c.after, holds, versions)
		}
	}
}
