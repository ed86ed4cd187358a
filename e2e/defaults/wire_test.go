package defaults_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestAStreamThatIsLeftAtItsLastEventWasDelivered(t *testing.T) {
	t.Parallel()
	site, left := harness.New(t), make(chan struct{})
	api := site.Upstream(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: 1\n\ndata: [DONE]\n\n")
		w.(http.Flusher).Flush()
		<-left
	})
	sidecar := site.Sidecar()
	for range 10 {
		response, err := sidecar.Client().Post(api.URL+"/exec", "application/json", strings.NewReader(`{"cmd":"date"}`))
		if err != nil || response.Header.Get("Semel-Outcome") != "executed" {
			t.Fatalf("got %+v, %v", response, err)
		}
		for lines := bufio.NewScanner(response.Body); lines.Scan() && lines.Text() != "data: [DONE]"; {
			continue
		}
		response.Body.Close()
		sidecar.Get(sidecar.Admin + "/metrics") // by which time the sidecar has seen it leave
		left <- struct{}{}
	}
	api.WantCount(10)
}

func TestOnlyAKnownEffectIsRefusedForItsSize(t *testing.T) {
	t.Parallel()
	const size = 3 << 20
	site := harness.New(t)
	site.Policy("limits: {request: 1MiB, parse: 64KiB}")
	api := site.Upstream(func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n)
	})
	sidecar := site.Sidecar()
	for _, length := range []int64{size, -1} {
		for _, call := range [][2]string{{http.MethodPatch, "/v2/app/blobs/uploads/7"}, {http.MethodPost, "/layers"}} {
			request, _ := http.NewRequest(call[0], api.URL+call[1], io.MultiReader(strings.NewReader(strings.Repeat("x", size))))
			request.ContentLength = length
			if reply := sidecar.Send(request).Want(t, 200, ""); reply.Body != fmt.Sprint(size) {
				t.Errorf("%s of length %d: %s bytes arrived", call, length, reply.Body)
			}
		}
	}
	sidecar.Post(api.URL+"/invoices", strings.Repeat("x", 1<<20+1)).Want(t, 413, "too_large")
}

func TestOnlyEffectsAndUndosAreRefusedForWantOfAStore(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	api, sidecar := site.Upstream(nil), site.Sidecar("--etcd", "127.0.0.1:1", "--secret-file", site.Write("secret", strings.Repeat("s", 32)))
	payment, undo := sidecar.Go(api.URL+"/payments", `{}`), sidecar.Go(api.URL+"/payments/7/cancel", `{}`)
	for _, path := range []string{"/widgets", "/cart/add", "/carts", "/exec"} {
		sidecar.Post(api.URL+path, `{}`).Want(t, 201, "")
	}
	(<-payment).Want(t, 503, "store_unavailable")
	(<-undo).Want(t, 503, "store_unavailable")
	api.WantCount(4)
}

func TestEqualCallsThatOverlap(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// Both reach the upstream while neither has its reply.
	for _, pair := range [][2]step{
		{post("/updates", `{}`), post("/updates", `{}`).byAnother()},
		{post("/carts", `{}`), post("/carts", `{}`).byAnother()},
		{post("/exec", `{}`), post("/exec", `{}`)},
	} {
		scene := w.scene()
		first, firstReply := scene.start(t.Context(), pair[0])
		<-first.arrived
		scene.play(t, pair[1])
		close(first.release)
		(<-firstReply).Want(t, 200, "executed")
	}

	// A retry waits for as long as it takes.
	for _, call := range []step{post("/widgets", `{}`).creates(), post("/exec", `{}`)} {
		scene := w.scene()
		ctx, hangUp := context.WithCancel(t.Context())
		first, gone := scene.start(ctx, call)
		<-first.arrived
		hangUp()
		<-gone
		retry, reply := scene.start(t.Context(), call)
		close(retry.release)
		other := scene.scene()
		slow, _ := other.start(t.Context(), post("/updates", `{}`))
		<-slow.arrived
		other.play(t, post("/updates", `{}`).byAnother()) // which outlasts every brief wait
		close(slow.release)
		close(first.release)
		(<-reply).Want(t, call.status, "replayed")
	}
}

func TestAShortNameIsOneNamespaces(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for i := range w.agents {
		w.Setenv("POD_NAMESPACE", fmt.Sprint("team-", i))
		w.agents[i] = w.Sidecar()
	}
	short, full := post("https://api/payments", `{"amount":7}`).gives(`{"id":"p1"}`), post("https://api.billing.svc/payments", `{"amount":7}`)
	w.scene().play(t, short, short.byAnother(), short.replayed(), short.byAnother().replayed(),
		del("https://api/payments/p1").byAnother(), short.replayed(), short.byAnother(), full, full.byAnother().replayed())
}
