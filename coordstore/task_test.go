package coordstore

import (
	"errors"
	"strings"
	"testing"
	"time"
)

// stepOutcome spells what a transition did: the status that it led to, "=" for
// no change, or "!" for a refusal.
func stepOutcome[S ~string](status S, err error) string {
	switch {
	case errors.Is(err, errNoChange):
		return "="
	case errors.Is(err, ErrWrongStatus):
		return "!"
	}
	return string(status)
}

func TestEveryTaskTransitionFromEveryStatus(t *testing.T) {
	now := time.Unix(1e9, 0)
	ruling, recently := Ruling{At: now}, now.Add(-time.Second)
	states := []Task{
		{Status: TaskOpen, Idle: time.Hour},
		{Status: TaskOpen, Idle: time.Hour, Deadline: now.Add(time.Second)},
		{Status: TaskOpen, Idle: time.Hour, Deadline: now},
		{Status: TaskCompleted, Idle: time.Hour, Deadline: now},
		{Status: TaskAborting, Idle: time.Hour, Deadline: now},
		{Status: TaskAborted, Idle: time.Hour},
		{Status: TaskAborted, Idle: time.Hour, Uncompensated: 1},
		{Status: TaskStuck, Idle: time.Hour},
	}
	for _, c := range []struct {
		name       string
		transition func(Task) (Task, error)
		want       string // from each of the states
	}{
		{"complete", func(t Task) (Task, error) { return complete(t, ruling) }, "completed completed ! = ! ! ! !"},
		{"abort", func(t Task) (Task, error) { return abort(t, ruling) }, "aborting aborting aborting ! = = aborting aborting"},
		{"lapse, busy", func(t Task) (Task, error) { return lapse(t, recently, now) }, "= = aborting = = = = ="},
		{"lapse, idle", func(t Task) (Task, error) { return lapse(t, now.Add(-time.Hour), now) }, "completed = aborting = = = = ="},
		{"hasten", func(t Task) (Task, error) { return hasten(t, now) }, "open open = = = = = ="},
		{"hasten to never", func(t Task) (Task, error) { return hasten(t, time.Time{}) }, "= = = = = = = ="},
		{"revive", func(t Task) (Task, error) { return revive(t, now) }, "= = = = aborting aborting aborting ="},
		{"assign", func(t Task) (Task, error) { return assign(t, "w") }, "! ! ! ! aborting ! ! !"},
		{"finish", func(t Task) (Task, error) { return finish(t, 0, now) }, "! ! ! ! aborted ! ! !"},
		{"stick", func(t Task) (Task, error) { return stick(t, "why") }, "! ! ! ! stuck ! ! !"},
	} {
		var got []string
		for _, state := range states {
			next, err := c.transition(state)
			got = append(got, stepOutcome(next.Status, err))
			if err == nil && next.ended() == next.EndedAt.IsZero() {
				t.Errorf("%s from %s leaves %+v", c.name, state.Status, next)
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, strings.Join(got, " "), c.want)
		}
	}
}

func TestEveryCompensationTransitionFromEveryStatus(t *testing.T) {
	all := []CompensateStatus{CompensateNone, CompensatePending, CompensateRunning, CompensateDone, CompensateFailed}
	for to, want := range map[CompensateStatus]string{
		CompensateNone:    "= ! ! = !",
		CompensatePending: "pending = ! = pending",
		CompensateRunning: "! running = = !",
		CompensateDone:    "! ! ! = !",
		CompensateFailed:  "! failed failed = =",
	} {
		var got []string
		for _, from := range all {
			next, err := markCompensation(Record{Status: Succeeded, Compensate: from}, to)
			got = append(got, stepOutcome(next.Compensate, err))
			for _, status := range []Status{Running, Failed, Unknown} {
				if _, err := markCompensation(Record{Status: status, Compensate: from}, to); err == nil {
					t.Errorf("a call that is %s went from %s to %s", status, from, to)
				}
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("to %s:\n got %s\nwant %s", to, strings.Join(got, " "), want)
		}
	}
}

func TestATaskKeepsItsFirstAndLatestRulings(t *testing.T) {
	task := Task{Status: TaskOpen}
	for i := range 100 {
		task = must(stick(must(abort(task, Ruling{At: time.Unix(int64(i), 0)})), "again"))
	}
	if n := len(task.Audit); n != maxTaskAudit || task.Audit[0].At.Unix() != 0 || task.Audit[n-1].At.Unix() != 99 {
		t.Errorf("got %v", task.Audit)
	}
}
