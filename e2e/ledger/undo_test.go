package ledger_test

import (
	"strings"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

const first, second = "bk_000001", "bk_000002"

func arrive(t *testing.T, policy string) (*harness.Site, guest, *harness.Sidecar) {
	t.Parallel()
	site := harness.New(t)
	site.Policy(policy)
	g := guest{newHotel(site), "attic"}
	t.Cleanup(func() {
		for _, wrong := range g.wrongsOf(g.room) {
			t.Error(wrong)
		}
	})
	return site, g, site.Sidecar()
}

func (g guest) wantBooked(t *testing.T, reply harness.Reply, mark, id string) {
	t.Helper()
	if got := idOf(reply.Want(t, 201, mark)); got != id || g.standing(g.room) != id {
		t.Fatalf("the reply names %q, and %q stands; want %s", got, g.standing(g.room), id)
	}
}

func wantAborted(t *testing.T, aborted harness.Output) {
	t.Helper()
	if aborted.Code != 0 {
		t.Fatalf("the abort: %+v", aborted)
	}
}

func wantStuck(t *testing.T, aborted harness.Output, advice string) {
	t.Helper()
	if aborted.Code == 0 || !strings.Contains(aborted.Stdout+aborted.Stderr, advice) {
		t.Fatalf("the abort: %+v; want it stuck, with %q", aborted, advice)
	}
}

func resolve(t *testing.T, site *harness.Site, args ...string) {
	t.Helper()
	if out := site.Semel(append([]string{"calls", "resolve"}, args...)...); out.Code != 0 {
		t.Errorf("resolving %s: %+v", args, out)
	}
}

func TestAnUndoOvertakesItsOriginal(t *testing.T) {
	for name, c := range map[string]struct {
		policy string
		undo   func(guest, *harness.Sidecar, string) harness.Reply
	}{
		"no policy": {"{}", guest.remove},
		"deleted":   {hotelPolicy(""), guest.remove},
		"refunded":  {hotelPolicy(""), guest.refund},
	} {
		t.Run(name, func(t *testing.T) {
			site, g, sidecar := arrive(t, c.policy)
			gate := harness.NewGate(t)
			g.next("book", g.room, fault{slow: gate})
			slow := background(func() harness.Reply { return g.book(sidecar) })
			harness.Eventually(t, "the booking", func() bool { return g.standing(g.room) == first })
			c.undo(g, sidecar, first).Want(t, 200, "executed")
			gate.Open()
			<-slow

			g.wantBooked(t, g.book(sidecar), "executed", second)
			if c.policy != "{}" {
				wantAborted(t, site.Semel("tasks", "abort", g.room))
				g.WantCount(4)
			}
		})
	}
}

func TestAnUndoWhoseReplyIsLost(t *testing.T) {
	_, g, sidecar := arrive(t, "{}")
	g.wantBooked(t, g.book(sidecar), "executed", first)
	g.next("undo", g.room, fault{lostReply: true})
	lost := g.remove(sidecar, first).Want(t, 502, "outcome_unknown")
	if refused := g.book(sidecar); refused.Code() != "outcome_unknown" || refused.Call() != lost.Call() {
		t.Errorf("while its undo is unknown, the booking gets %d %s", refused.Status, refused.Body)
	}
	g.remove(sidecar, first).Want(t, 404, "executed")
	g.wantBooked(t, g.book(sidecar), "executed", second)
}

func TestABookingWaitsForItsRunningUndo(t *testing.T) {
	_, g, sidecar := arrive(t, "wait: 100ms")
	g.wantBooked(t, g.book(sidecar), "executed", first)
	gate := harness.NewGate(t)
	g.next("undo", g.room, fault{slow: gate})
	undo := background(func() harness.Reply { return g.remove(sidecar, first) })
	g.WaitFor(2)
	g.book(sidecar).Want(t, 409, "in_progress")
	gate.Open()
	(<-undo).Want(t, 200, "executed")
	g.wantBooked(t, g.book(sidecar), "executed", second)
}

func TestAnUndoThatNeverLandedLeavesItsOriginal(t *testing.T) {
	site, g, sidecar := arrive(t, hotelPolicy(""))
	g.wantBooked(t, g.book(sidecar), "executed", first)
	g.next("undo", g.room, fault{lostRequest: true})
	resolve(t, site, g.refund(sidecar, first).Call(), "--as", "failed")
	g.wantBooked(t, g.book(sidecar), "replayed", first)
}

func TestAnAbortWaitsForTheAgentsOwnRefund(t *testing.T) {
	site, g, sidecar := arrive(t, hotelPolicy(""))
	g.wantBooked(t, g.book(sidecar), "executed", first)
	gate := harness.NewGate(t)
	g.next("undo", g.room, fault{slow: gate})
	refund := background(func() harness.Reply { return g.refund(sidecar, first) })
	g.WaitFor(2)
	abort := site.Start("tasks", "abort", g.room)
	harness.Eventually(t, "the abort to reach the booking", func() bool { return g.Count() > 2 || site.Calls("--task", g.room)[0].Compensate == "running" })
	gate.Open()
	(<-refund).Want(t, 200, "executed")
	wantAborted(t, abort.Wait())
	g.WantCount(2)
}

func TestAnAbortStopsAtTheAgentsUnknownRefund(t *testing.T) {
	site, g, sidecar := arrive(t, hotelPolicy(""))
	g.wantBooked(t, g.book(sidecar), "executed", first)
	g.next("undo", g.room, fault{lostReply: true})
	lost := g.refund(sidecar, first).Call()
	wantStuck(t, site.Semel("tasks", "abort", g.room), "semel calls resolve "+lost)
	resolve(t, site, lost, "--as", "succeeded")
	wantAborted(t, site.Semel("tasks", "abort", g.room))
	g.WantCount(2)
}

func TestARefundAfterTheAbortIsItsCompensations(t *testing.T) {
	site, g, sidecar := arrive(t, hotelPolicy(""))
	g.wantBooked(t, g.book(sidecar), "executed", first)
	wantAborted(t, site.Semel("tasks", "abort", g.room))
	g.refund(sidecar, first).Want(t, 200, "replayed")
	sidecar.Post(g.URL+"/refunds", `{"booking":"`+first+`"}`, "Semel-Session: other").Want(t, 409, "already_done")
	g.remove(sidecar, first).Want(t, 404, "executed") // which no rule calls an undo
	g.WantCount(3)
}

func TestALateDuplicateOfARefundIsStillOne(t *testing.T) {
	_, g, sidecar := arrive(t, hotelPolicy(""))
	g.wantBooked(t, g.book(sidecar), "executed", first)
	g.refund(sidecar, first).Want(t, 200, "executed")
	g.wantBooked(t, g.book(sidecar), "executed", second)
	g.refund(sidecar, first).Want(t, 200, "replayed")
}

func TestUndoingOutlastsTheRenamingOfRoutes(t *testing.T) {
	site, g, sidecar := arrive(t, hotelPolicy(""))
	g.wantBooked(t, g.book(sidecar), "executed", first)
	site.Policy(hotelPolicy("-room"))
	sidecar.WaitLog("policy reloaded")
	g.refund(sidecar, first).Want(t, 200, "executed")
	g.wantBooked(t, g.book(sidecar), "executed", second)
	site.Policy(hotelPolicy("-suite"))
	wantAborted(t, site.Semel("tasks", "abort", g.room))
	g.WantCount(4)
}

func TestAnObservedCallAnswersOnceTheModeIsEnforce(t *testing.T) {
	site, g, sidecar := arrive(t, "mode: observe"+hotelPolicy(""))
	g.wantBooked(t, g.book(sidecar), "", first)
	site.WaitCall("succeeded")
	site.Policy(hotelPolicy(""))
	sidecar.WaitLog("policy reloaded")
	g.wantBooked(t, g.book(sidecar), "replayed", first)
	g.refund(sidecar, first).Want(t, 200, "executed")
	g.wantBooked(t, g.book(sidecar), "executed", second)
}

func TestACallThatWasResolvedWithNoResult(t *testing.T) {
	stuck := func(t *testing.T) (*harness.Site, guest, string) {
		site, g, sidecar := arrive(t, hotelPolicy(""))
		g.next("book", g.room, fault{lostReply: true})
		lost := g.book(sidecar).Call()
		resolve(t, site, lost, "--as", "succeeded")
		wantStuck(t, site.Semel("tasks", "abort", g.room), "cannot be compensated")
		return site, g, lost
	}
	t.Run("is given it later", func(t *testing.T) {
		site, g, lost := stuck(t)
		resolve(t, site, lost, "--as", "succeeded", "--result", site.Write("result.json", `{"id":"`+first+`"}`))
		if wantAborted(t, site.Semel("tasks", "abort", g.room)); g.standing(g.room) != "" {
			t.Error("the booking stands")
		}
	})
	t.Run("is compensated by hand", func(t *testing.T) {
		site, g, lost := stuck(t)
		resolve(t, site, lost, "--as", "compensated")
		wantAborted(t, site.Semel("tasks", "abort", g.room))
		g.WantCount(1)
	})
}

func TestAResolvedCallLearnsOfAnEarlierUndo(t *testing.T) {
	refunded := func(t *testing.T) (*harness.Site, guest, *harness.Sidecar) {
		site, g, sidecar := arrive(t, hotelPolicy(""))
		g.next("book", g.room, fault{lostReply: true})
		lost := g.book(sidecar).Call()
		g.refund(sidecar, first).Want(t, 200, "executed")
		resolve(t, site, lost, "--as", "succeeded", "--result", site.Write("result.json", `{"id":"`+first+`"}`))
		return site, g, sidecar
	}
	t.Run("from a duplicate", func(t *testing.T) {
		_, g, sidecar := refunded(t)
		g.wantBooked(t, g.book(sidecar), "executed", second)
	})
	t.Run("from an abort", func(t *testing.T) {
		site, g, _ := refunded(t)
		wantAborted(t, site.Semel("tasks", "abort", g.room))
		g.WantCount(2)
	})
	t.Run("by an id that is shown as a secret", func(t *testing.T) {
		t.Parallel()
		site := harness.New(t)
		site.Policy(strings.ReplaceAll(hotelPolicy(""), "$.result.id", "$.result.booking_token"))
		g, sidecar := guest{newHotel(site), "attic"}, site.Sidecar()
		g.next("book", g.room, fault{lostReply: true})
		lost := g.book(sidecar).Call()
		g.refund(sidecar, first).Want(t, 200, "executed")
		resolve(t, site, lost, "--as", "succeeded", "--result", site.Write("result.json", `{"booking_token":"`+first+`"}`))
		wantAborted(t, site.Semel("tasks", "abort", g.room))
		g.WantCount(2)
	})
}
