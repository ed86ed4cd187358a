package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestAKilledOwnersCallIsUnknownAndALivingOwnersIsAwaited(t *testing.T) {
	t.Parallel()
	site, gate := harness.New(t), harness.NewGate(t)
	slow, lost, quick := site.Upstream(gate.Created), site.Upstream(gate.Created), site.Upstream(nil)
	living, doomed, other := site.Sidecar(), site.Sidecar(), site.Sidecar()

	long := living.Go(slow.URL+"/payments", aPayment)
	slow.WaitFor(1)
	dispatchedAgain := other.Go(slow.URL+"/payments", aPayment)
	doomed.Post(quick.URL+"/payments", aPayment).Want(t, 201, "executed")
	doomed.Go(lost.URL+"/payments", aPayment)
	lost.WaitFor(1)
	doomed.Kill()
	killed := time.Now()

	other.Post(quick.URL+"/payments", aPayment).Want(t, 201, "replayed")
	refusal := other.Post(lost.URL+"/payments", aPayment).Want(t, 409, "outcome_unknown")
	t.Logf("unknown %v after the kill", time.Since(killed))
	if unknown := site.WaitCall("unknown"); unknown.ID != refusal.Call() {
		t.Errorf("the refusal is about %s, not %+v", refusal.Call(), unknown)
	}

	// The slow call has now run for longer than a lease lasts unrenewed.
	gate.Open()
	(<-long).Want(t, 201, "executed")
	(<-dispatchedAgain).Want(t, 201, "replayed")
	for _, api := range []*harness.Upstream{slow, lost, quick} {
		api.WantCount(1)
	}

	if output := site.Semel("calls", "resolve", refusal.Call(), "--as", "failed"); output.Code != 0 {
		t.Fatalf("%+v", output)
	}
	other.Post(lost.URL+"/payments", aPayment).Want(t, 201, "executed")
}

// postUntilStored repeats a call, as an agent is told to, while the store is away.
func postUntilStored(t *testing.T, sidecar *harness.Sidecar, url, body string) (reply harness.Reply) {
	t.Helper()
	harness.Eventually(t, "the store to be back", func() bool {
		reply = sidecar.Post(url, body)
		return reply.Code() != "store_unavailable"
	})
	return reply
}

func TestKillingTheSharedStoreLosesNothing(t *testing.T) {
	t.Parallel()
	site, gate := harness.New(t), harness.NewGate(t)
	api, slow := site.Upstream(nil), site.Upstream(gate.Created)
	starter, second, third := site.Sidecar(), site.Sidecar(), site.Sidecar()
	const settled = 10
	for i := range settled {
		starter.Post(api.URL+"/payments", fmt.Sprint(i)).Want(t, 201, "executed")
	}
	underWay := second.Go(slow.URL+"/payments", aPayment)
	slow.WaitFor(1)

	starter.Kill()
	site.KillSharedStore()
	gate.Open()
	(<-underWay).Want(t, 201, "executed")

	for i := range settled {
		if reply := postUntilStored(t, third, api.URL+"/payments", fmt.Sprint(i)).Want(t, 201, "replayed"); reply.Body != fmt.Sprintf(`{"id":%d}`, i+1) {
			t.Errorf("call %d got %s", i, reply.Body)
		}
	}
	postUntilStored(t, third, slow.URL+"/payments", aPayment).Want(t, 201, "replayed")
	postUntilStored(t, second, api.URL+"/payments", aPayment).Want(t, 201, "executed")
	api.WantCount(settled + 1)
	slow.WantCount(1)
}

func TestWithTheStoreAwayWritesAreRefusedAndReadsFlow(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	store, api := site.Store(), site.Upstream(nil)
	sidecar := site.Sidecar()
	sidecar.Post(api.URL+"/payments", "1").Want(t, 201, "executed")

	store.Kill()
	began := time.Now()
	refused := sidecar.Go(api.URL+"/payments", "2")
	late := site.Sidecar()
	for _, each := range []*harness.Sidecar{sidecar, late} {
		each.Get(api.URL+"/balance").Want(t, 201, "")
	}
	sidecar.Get(sidecar.Admin+"/healthz").Want(t, 200, "")
	sidecar.Get(sidecar.Admin+"/readyz").Want(t, 503, "")
	(<-refused).Want(t, 503, "store_unavailable")
	t.Logf("refused within %v", time.Since(began))
	api.WantCount(3)

	store.Restart()
	postUntilStored(t, sidecar, api.URL+"/payments", "2").Want(t, 201, "executed")
	postUntilStored(t, late, api.URL+"/payments", "1").Want(t, 201, "replayed")
	harness.Eventually(t, "readiness", func() bool { return sidecar.Get(sidecar.Admin+"/readyz").Status == 200 })
	api.WantCount(4)
}
