package coordstore

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/policy"
)

func inTask(id string) func(*Intent) {
	return func(intent *Intent) {
		intent.Record.Task, intent.Record.Compensable, intent.TaskLimits.Idle = id, true, 100*time.Hour
	}
}

func (p *process) wantClosed(t *testing.T, intent *Intent) {
	t.Helper()
	if verdict, err := p.Claim(t.Context(), intent); !errors.Is(err, ErrTaskClosed) {
		t.Fatalf("claiming %s: action %d (%v), want ErrTaskClosed", intent.Record.Fingerprint, verdict.Action, err)
	}
}

func (p *process) wantTask(t *testing.T, id string, status TaskStatus) Task {
	t.Helper()
	task, err := p.Task(t.Context(), id)
	if err != nil || task.Status != status {
		t.Fatalf("task %q is %q (%v), want %s", id, task.Status, err, status)
	}
	return task
}

func (p *process) takeAbort(t *testing.T, id string) *Abort {
	t.Helper()
	return must(p.TakeAbort(t.Context(), must(p.AbortTask(t.Context(), id, "test", ""))))
}

func TestAClosedTaskAnswersDuplicatesAndExecutesNothing(t *testing.T) {
	p, ctx := join(t, startEtcd(t, 0)), t.Context()
	const id = "a/b \xff" // whose record says "a/b \ufffd"
	first := p.run(t, intentFor("done", inTask(id)), "1")
	doubted := p.want(t, Execute, intentFor("doubted", inTask(id)))
	<-doubted.Attempt.Settle(Settlement{Outcome: adapters.Unknown, At: time.Now()})
	p.run(t, intentFor("other", inTask("a")), "2")
	task := must(p.CompleteTask(ctx, id, "test", ""))

	p.want(t, Replay, intentFor("done", inTask(id)))
	p.wantClosed(t, intentFor("new", inTask(id)))
	p.want(t, Execute, intentFor("new", inTask("a")))
	if _, err := p.Resume(ctx, must(p.Call(ctx, doubted.Record.ID)), time.Minute); !errors.Is(err, ErrTaskClosed) {
		t.Errorf("a resend got %v", err)
	}
	if calls := must(p.TaskCalls(ctx, task.ID)); len(calls) != 2 || calls[0].ID != doubted.Record.ID || calls[1].ID != first {
		t.Errorf("the task's calls are %+v", calls)
	}
}

func TestAnAbortBeatsAClaimThatIsOnItsWay(t *testing.T) {
	etcd := startEtcd(t, 0)
	sidecar, operator := join(t, etcd), join(t, etcd)
	sidecar.run(t, intentFor("first", inTask("t")), "1")
	meddle := func(send func(context.Context) error) error {
		must(operator.AbortTask(t.Context(), "t", "test", ""))
		return send(t.Context())
	}
	sidecar.meddle.Store(&meddle)
	sidecar.wantClosed(t, intentFor("second", inTask("t")))
}

func TestACompensationIsClaimedOnceWhoeverWorks(t *testing.T) {
	etcd, ctx := startEtcd(t, 0), t.Context()
	first, second := join(t, etcd), join(t, etcd)
	original := must(first.Call(ctx, first.run(t, intentFor("book", inTask("t")), "1")))
	stale := first.takeAbort(t, "t")
	if !must(second.Attended(ctx, second.wantTask(t, "t", TaskAborting))) {
		t.Error("a living worker's task is free")
	}
	sent := must(stale.Claim(ctx, original, *intentFor("")))

	first.resign()
	if must(second.Attended(ctx, second.wantTask(t, "t", TaskAborting))) {
		t.Error("a dead worker's task is not free")
	}
	work := second.takeAbort(t, "t")
	if verdict := must(work.Claim(ctx, original, *intentFor(""))); verdict.Action != Doubt || verdict.Record.ID != sent.Record.ID {
		t.Errorf("the second worker got action %d", verdict.Action)
	}
	if _, err := stale.Mark(ctx, original.ID, CompensatePending); !errors.Is(err, ErrSuperseded) {
		t.Errorf("the first worker's mark got %v", err)
	}
	if err := stale.Finish(ctx, 0); !errors.Is(err, ErrSuperseded) {
		t.Errorf("the first worker's finish got %v", err)
	}

	<-sent.Attempt.Settle(success("cancelled"))
	if record := must(second.Call(ctx, original.ID)); record.Compensate != CompensateDone || record.UndoneBy != sent.Record.ID {
		t.Errorf("the original is %+v", record)
	}
	years := *intentFor("", func(intent *Intent) { intent.Record.CreatedAt = time.Now().AddDate(9, 0, 0) })
	if verdict := must(work.Claim(ctx, original, years)); verdict.Action != Replay {
		t.Errorf("much later the compensation got action %d", verdict.Action)
	}
}

func TestALateSuccessRevivesAnAbort(t *testing.T) {
	etcd, ctx := startEtcd(t, 0), t.Context()
	paused, other := join(t, etcd), join(t, etcd)
	late := paused.want(t, Execute, intentFor("book", inTask("t")))
	paused.resign()
	must(other.Resolve(ctx, late.Record.ID, Resolution{As: Failed}))
	if err := other.takeAbort(t, "t").Finish(ctx, 0); err != nil {
		t.Fatal(err)
	}

	<-late.Attempt.Settle(success("booked after all"))
	other.wantTask(t, "t", TaskAborting)
	if due, _, _ := other.Agenda(ctx); !slices.Equal(due, []string{"t"}) {
		t.Errorf("the agenda is %q", due)
	}
}

func TestTheAgendaFollowsDeadlines(t *testing.T) {
	p, ctx := join(t, startEtcd(t, 0)), t.Context()
	open := func(id string, in time.Duration) Task {
		return must(p.OpenTask(ctx, id, policy.TaskLimits{Deadline: in}, time.Hour))
	}
	open("later", 2*time.Hour)
	later := open("later", time.Hour)
	open("later", 3*time.Hour)
	open("overdue", time.Nanosecond)
	open("done", time.Minute)
	must(p.CompleteTask(ctx, "done", "test", ""))
	time.Sleep(2 * time.Millisecond) // the agenda's resolution

	due, next, err := p.Agenda(ctx)
	if err != nil || !slices.Equal(due, []string{"overdue"}) || next.Sub(later.Deadline).Abs() > time.Millisecond {
		t.Errorf("got %q, next at %v (%v); want it at %v", due, next, err, later.Deadline)
	}
	if must(p.EnforceDeadline(ctx, "overdue")).Status != TaskAborting || must(p.EnforceDeadline(ctx, "later")).Status != TaskOpen {
		t.Error("the wrong task was aborted")
	}
	if entries := p.dump(t, agendaPrefix); len(entries) != 2 {
		t.Errorf("the agenda holds %v", entries)
	}
}

func TestRecordsLastWhileTheyMayBeCompensated(t *testing.T) {
	p, ctx := join(t, startEtcd(t, 0)), t.Context()
	book := func(task string) *Record {
		verdict := p.want(t, Execute, intentFor(task, inTask(task)))
		settlement := success("1")
		settlement.Parameters = &policy.Parameters{Route: "a secret"}
		<-verdict.Attempt.Settle(settlement)
		return verdict.Record
	}
	sweepAfter := func(d time.Duration) {
		t.Helper()
		if err := p.sweep(ctx, time.Now().Add(d), time.Hour); err != nil {
			t.Fatal(err)
		}
	}
	idle, aborted := book("idle"), book("aborted")
	work := p.takeAbort(t, "aborted")

	sweepAfter(99 * time.Hour)
	p.wantTask(t, "idle", TaskOpen)
	for _, record := range []*Record{idle, aborted} {
		if params := must(p.Parameters(ctx, record.ID)); params == nil || params.Route != "a secret" {
			t.Fatalf("the parameters of %s are %v", record.Task, params)
		}
	}
	for key, value := range p.dump(t, root) {
		if strings.Contains(value, "a secret") {
			t.Errorf("%s is in the clear", key)
		}
	}

	<-must(work.Claim(ctx, aborted, *intentFor(""))).Attempt.Settle(success("cancelled"))
	if err := work.Finish(ctx, 0); err != nil {
		t.Fatal(err)
	}
	sweepAfter(101 * time.Hour)
	p.wantTask(t, "idle", TaskCompleted)
	sweepAfter(103 * time.Hour)
	for key := range p.dump(t, root) {
		if !strings.HasPrefix(key, ownersPrefix) {
			t.Errorf("%s is left", key)
		}
	}
}
