package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

const travelPolicy = `
routes:
  - name: book
    match: {host: 127.0.0.1, method: POST, path: /bookings}
    undone_by: {route: cancel, when: {$.path.id: $.result.id}}
    compensate:
      path: /bookings/{id}/cancel
      params: {id: $.result.id}
      headers: {X-Desk: {env: DESK_PASS}}
  - name: cancel
    match: {method: POST, path: "/bookings/{id}/cancel"}
`

const deskPass = "open-sesame"

// travelDesk books whatever id a request asks for, and remembers what it cancels.
type travelDesk struct {
	*harness.Upstream
	// meddle, once set, may answer a request in the desk's place.
	meddle atomic.Pointer[func(http.ResponseWriter, *http.Request) (answered bool)]

	mu                sync.Mutex
	booked, cancelled []string
}

func newTravelDesk(site *harness.Site) *travelDesk {
	d := &travelDesk{}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /mail", harness.Created)
	routes.HandleFunc("POST /bookings", func(w http.ResponseWriter, r *http.Request) {
		var booking map[string]string
		_ = json.NewDecoder(r.Body).Decode(&booking)
		d.note(&d.booked, booking["id"])
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(booking)
	})
	routes.HandleFunc("POST /bookings/{id}/cancel", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Desk") != deskPass {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		d.note(&d.cancelled, r.PathValue("id"))
	})
	d.Upstream = site.Upstream(func(w http.ResponseWriter, r *http.Request) {
		if meddle := d.meddle.Load(); meddle == nil || !(*meddle)(w, r) {
			routes.ServeHTTP(w, r)
		}
	})
	return d
}

func (d *travelDesk) note(list *[]string, id string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	*list = append(*list, id)
}

// answer makes the desk answer requests whose path ends so with a bare status.
func (d *travelDesk) answer(pathEnd string, status int) {
	meddle := func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, pathEnd) {
			w.WriteHeader(status)
		}
		return strings.HasSuffix(r.URL.Path, pathEnd)
	}
	d.meddle.Store(&meddle)
}

func (d *travelDesk) book(sidecar *harness.Sidecar, task, id string) harness.Reply {
	return sidecar.Post(d.URL+"/bookings", fmt.Sprintf(`{"id":%q}`, id), "Semel-Task: "+task)
}

func (d *travelDesk) lists() (booked, cancelled []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.booked), slices.Clone(d.cancelled)
}

func (d *travelDesk) wantCancelled(t *testing.T, want ...string) {
	t.Helper()
	if _, got := d.lists(); !slices.Equal(got, want) {
		t.Errorf("the desk cancelled %q, want %q", got, want)
	}
}

func travelSite(t *testing.T, policy string) (*harness.Site, *travelDesk, *harness.Sidecar) {
	t.Parallel()
	site := harness.New(t)
	site.Policy(policy)
	site.Setenv("DESK_PASS", deskPass)
	return site, newTravelDesk(site), site.Sidecar()
}

type shownTask struct {
	Status, Reason string
	Calls          []harness.Call
	Compensations  []harness.Call
}

func showTask(site *harness.Site, id string) (task shownTask) {
	site.JSON(&task, "tasks", "show", id)
	return task
}

func (s shownTask) String() string {
	words := []string{s.Status}
	for _, call := range s.Calls {
		words = append(words, call.Compensate)
	}
	return strings.Join(words, " ")
}

func wantTask(t *testing.T, site *harness.Site, id, want string) shownTask {
	t.Helper()
	task := showTask(site, id)
	if task.String() != want {
		t.Fatalf("the task and its compensations are %q (%s), want %q", task, task.Reason, want)
	}
	return task
}

// wantExit runs a command, and wants an exit code and some words from it.
func wantExit(t *testing.T, site *harness.Site, code int, words string, args ...string) string {
	t.Helper()
	output := site.Semel(args...)
	all := output.Stdout + output.Stderr
	if output.Code != code || !strings.Contains(all, words) {
		t.Fatalf("semel %s: exit %d and\n%swant exit %d and %q", strings.Join(args, " "), output.Code, all, code, words)
	}
	return all
}

func TestAnAbortCompensatesNewestFirstAndOnce(t *testing.T) {
	site, desk, sidecar := travelSite(t, travelPolicy)
	for _, id := range []string{"flight", "../x?y", "changed its mind"} {
		desk.book(sidecar, "trip", id).Want(t, 200, "executed")
	}
	sidecar.Post(desk.URL+"/bookings/changed%20its%20mind/cancel", "").Want(t, 401, "executed")
	sidecar.Post(desk.URL+"/bookings/changed%20its%20mind/cancel", "", "Semel-Task: trip", "X-Desk: "+deskPass).Want(t, 200, "executed")
	desk.book(sidecar, "another trip", "hotel").Want(t, 200, "executed")

	sent := desk.Count()
	plan := wantExit(t, site, 0, "POST "+desk.URL+"/bookings/..%2Fx%3Fy/cancel", "tasks", "abort", "trip", "--dry-run")
	desk.WantCount(sent)
	wantTask(t, site, "trip", "open none done none none")

	for range 2 {
		wantExit(t, site, 0, "all that it did is undone", "tasks", "abort", "trip", "--note", "no cars")
		desk.wantCancelled(t, "changed its mind", "../x?y", "flight")
	}
	task := wantTask(t, site, "trip", "aborted none done done done")
	if stored := wantExit(t, site, 0, "/bookings/flight/cancel", "calls", "show", task.Compensations[0].ID, "--json"); strings.Contains(stored+plan, deskPass) {
		t.Errorf("the credential is shown:\n%s%s", stored, plan)
	}
	desk.book(sidecar, "trip", "flight").Want(t, 409, "task_closed")
	desk.book(sidecar, "trip", "train").Want(t, 409, "task_closed")
	wantExit(t, site, 1, "only an open task", "tasks", "complete", "trip")
	wantExit(t, site, 1, "semel tasks list", "tasks", "abort", "tirp")

	wantExit(t, site, 0, "completed", "tasks", "complete", "another trip")
	desk.book(sidecar, "another trip", "hotel").Want(t, 200, "replayed")
	desk.book(sidecar, "another trip", "car").Want(t, 409, "task_closed")
	wantExit(t, site, 1, "cannot be aborted", "tasks", "abort", "another trip")
	if listed := wantExit(t, site, 0, "another trip", "tasks", "list", "--status", "completed"); strings.Contains(listed, "aborted") {
		t.Errorf("the filter let through:\n%s", listed)
	}
}

func TestAnAbortListsWhatItCannotUndo(t *testing.T) {
	site, desk, sidecar := travelSite(t, travelPolicy)
	desk.book(sidecar, "trip", "flight").Want(t, 200, "executed")
	mail := sidecar.Post(desk.URL+"/mail", `{}`, "Semel-Task: trip").Want(t, 201, "executed")
	if output := wantExit(t, site, 3, "no compensation", "tasks", "abort", "trip"); !strings.Contains(output, mail.Call()) {
		t.Errorf("the mail is not listed:\n%s", output)
	}
	wantTask(t, site, "trip", "aborted none done")
	desk.wantCancelled(t, "flight")
}

func TestAFailedCompensationIsStuckUntilAbortedAgain(t *testing.T) {
	site, desk, sidecar := travelSite(t, travelPolicy)
	for _, id := range []string{"flight", "hotel", "car"} {
		desk.book(sidecar, "trip", id).Want(t, 200, "executed")
	}
	desk.answer("hotel/cancel", http.StatusConflict)
	wantExit(t, site, 1, "status 409", "tasks", "abort", "trip")
	wantTask(t, site, "trip", "stuck done failed pending")
	desk.WantCount(3 + 1 + 4)

	// This one may have happened, so no abort sends it again on its own.
	desk.answer("hotel/cancel", http.StatusInternalServerError)
	wantExit(t, site, 1, "semel calls resolve", "tasks", "abort", "trip")
	desk.meddle.Store(nil)
	wantExit(t, site, 1, "may or may not", "tasks", "abort", "trip")
	desk.WantCount(3 + 1 + 4 + 1)

	wantExit(t, site, 0, "", "calls", "resolve", showTask(site, "trip").Compensations[0].ID, "--as", "failed")
	wantExit(t, site, 0, "", "tasks", "abort", "trip")
	desk.wantCancelled(t, "car", "hotel", "flight")
}

func TestAWrongSelectorCanBePutRight(t *testing.T) {
	site, desk, sidecar := travelSite(t, strings.Replace(travelPolicy, "{id: $.result.id}", "{id: $.result.number}", 1))
	desk.book(sidecar, "trip", "flight").Want(t, 200, "executed")
	wantExit(t, site, 1, "$.result.number finds nothing", "tasks", "abort", "trip")
	desk.WantCount(1)
	wantExit(t, site, 0, "", "tasks", "abort", "trip", "--policy", site.Write("mended.yaml", travelPolicy))
	desk.wantCancelled(t, "flight")
}

func TestAnAbortAwaitsARunningCallAndStopsAtAnUnknownOne(t *testing.T) {
	site, desk, sidecar := travelSite(t, travelPolicy)
	desk.book(sidecar, "trip", "flight").Want(t, 200, "executed")
	desk.answer("/bookings", http.StatusBadGateway)
	unknown := desk.book(sidecar, "trip", "hotel").Want(t, 502, "executed")
	gate := harness.NewGate(t)
	hold := func(http.ResponseWriter, *http.Request) bool { gate.Wait(); return false }
	desk.meddle.Store(&hold)
	running := sidecar.Go(desk.URL+"/bookings", `{"id":"car"}`, "Semel-Task: trip")
	desk.WaitFor(3)

	abort := site.Start("tasks", "abort", "trip")
	abort.WaitLog("waits for a running call")
	gate.Open()
	(<-running).Want(t, 200, "executed")
	if output := abort.Wait(); output.Code != 1 || !strings.Contains(output.Stderr, "semel calls resolve "+unknown.Call()) {
		t.Fatalf("%+v", output)
	}
	wantTask(t, site, "trip", "stuck done none pending")

	wantExit(t, site, 0, "", "calls", "resolve", unknown.Call(), "--as", "succeeded", "--result", site.Write("hotel.json", `{"id":"H7"}`))
	wantExit(t, site, 0, "", "tasks", "abort", "trip")
	desk.wantCancelled(t, "car", "H7", "flight")
}

func TestAnAbortIsLeftToWhoeverHasThePolicyAndTheCredential(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	policy := site.Write("travel.yaml", strings.Replace(travelPolicy, "{env: DESK_PASS}", fmt.Sprintf("{file: %q}", site.Dir+"/pass"), 1))
	desk := newTravelDesk(site)
	desk.book(site.Sidecar("--policy", policy), "trip", "flight").Want(t, 200, "executed")
	wantExit(t, site, 1, "--policy", "tasks", "abort", "trip")
	wantExit(t, site, 0, "X-Desk needs the file", "tasks", "abort", "trip", "--policy", policy, "--dry-run")
	desk.WantCount(1)

	site.Write("pass", "\uFEFF"+deskPass+"\r\n")
	site.Start("control", "--listen", "127.0.0.1:0", "--policy", policy)
	harness.Eventually(t, "the control process to finish the abort", func() bool { return showTask(site, "trip").Status == "aborted" })
	desk.wantCancelled(t, "flight")
}

func TestAbortsRacingClaims(t *testing.T) {
	site, desk, first := travelSite(t, travelPolicy)
	sidecars := []*harness.Sidecar{first, site.Sidecar()}
	var agents sync.WaitGroup
	for agent := range 6 {
		agents.Go(func() {
			for n := 0; ; n++ {
				reply := desk.book(sidecars[agent%2], "trip", fmt.Sprint(agent, "-", n))
				if reply.Code() == "task_closed" || t.Context().Err() != nil {
					return
				}
				time.Sleep(time.Duration(n) * 5 * time.Millisecond) // keeps the task small on a slow machine
			}
		})
	}
	desk.WaitFor(12)
	aborts := []*harness.Process{site.Start("tasks", "abort", "trip"), site.Start("tasks", "abort", "trip")}
	for _, abort := range aborts {
		if output := abort.Wait(); output.Code != 0 {
			t.Errorf("%+v", output)
		}
	}
	bookedByThen, cancelled := desk.lists()
	agents.Wait()
	booked, _ := desk.lists()
	slices.Sort(booked)
	slices.Sort(cancelled)
	if len(booked) != len(bookedByThen) || !slices.Equal(booked, cancelled) {
		t.Errorf("%d were booked when the abort ended, and in all\nbooked    %q\ncancelled %q", len(bookedByThen), booked, cancelled)
	}
}
