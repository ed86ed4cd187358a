//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// TestBeingATraveller is an agent, when the tests below run it under semel run.
// It books a flight, and exits with the code in its last argument or hangs.
func TestBeingATraveller(t *testing.T) {
	desk := os.Getenv("TRAVEL_DESK")
	if desk == "" {
		t.Skip("only runs as an agent")
	}
	client := http.Client{Transport: &http.Transport{Proxy: func(*http.Request) (*url.URL, error) { return url.Parse(os.Getenv("http_proxy")) }}}
	if _, err := client.Post(desk+"/bookings", "application/json", strings.NewReader(fmt.Sprintf(`{"id":%q}`, os.Getenv("SEMEL_TASK")))); err != nil {
		t.Fatal(err)
	}
	code, err := strconv.Atoi(os.Args[len(os.Args)-1])
	if err != nil {
		time.Sleep(harness.Patience)
	}
	os.Exit(code)
}

func traveller(task, flags, exit string) []string {
	return append(strings.Fields("run --task "+task+" "+flags), "--", os.Args[0], "-test.run=^TestBeingATraveller$", exit)
}

func TestRunClosesItsTaskAsItsAgentEnds(t *testing.T) {
	site, desk, _ := travelSite(t, travelPolicy)
	site.Setenv("TRAVEL_DESK", desk.URL)
	const both = "--complete-on-success --abort-on-failure"
	for _, c := range []struct {
		task, flags string
		code        int
		want        string
	}{
		{"good", both, 0, "completed none"},
		{"bad", both, 7, "aborted done"},
		{"retriable", "--complete-on-success", 7, "open none"},
		{"a-part", "--abort-on-failure", 0, "open none"},
	} {
		wantExit(t, site, c.code, "", traveller(c.task, c.flags, strconv.Itoa(c.code))...)
		wantTask(t, site, c.task, c.want)
	}
	desk.wantCancelled(t, "bad")
	wantExit(t, site, 1, "is aborted", traveller("bad", both, "0")...)
	wantExit(t, site, 2, "need --task", "run", "--abort-on-failure", "--", "true")
}

func TestADeadlineAbortsATaskWhoseRunWasKilled(t *testing.T) {
	site, desk, _ := travelSite(t, travelPolicy)
	site.Setenv("TRAVEL_DESK", desk.URL)
	run := site.Start(traveller("trip", "--task-deadline 1h", "hang")...)
	site.WaitCall("succeeded")
	run.Kill()
	wantTask(t, site, "trip", "open none")

	// A second run brings the deadline forward, and is gone before it comes.
	wantExit(t, site, 0, "", "run", "--task", "trip", "--task-deadline", "2h", "--", "true")
	site.Semel("run", "--task", "trip", "--task-deadline", "1s", "--", "true")
	harness.Eventually(t, "the other sidecar to abort the task", func() bool { return showTask(site, "trip").Status == "aborted" })
	desk.wantCancelled(t, "trip")
	wantExit(t, site, 0, "aborted by its deadline", "tasks", "show", "trip")
}

func TestAPolicysDeadlineHoldsForTheTasksThatBeginUnderIt(t *testing.T) {
	site, desk, sidecar := travelSite(t, "tasks: {deadline: 500ms}"+travelPolicy)
	desk.book(sidecar, "late", "flight").Want(t, 200, "executed")
	patient := site.Sidecar("--policy", site.Write("patient.yaml", travelPolicy))
	desk.book(patient, "busy", "hotel").Want(t, 200, "executed")
	harness.Eventually(t, "the deadline", func() bool { return showTask(site, "late").Status == "aborted" })
	wantTask(t, site, "busy", "open none")
	desk.wantCancelled(t, "flight")
}
