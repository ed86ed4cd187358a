package defaults_test

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestAReplayedToolCallSaysSoAndCanGoAhead(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	goAhead := regexp.MustCompile(`\[not a duplicate of [^]]+\]`)
	for arguments, again := range map[string]string{
		`{"to":"kim","subject":"Hello"}`: `{"to":"kim","subject":"Hello WORDS"}`,
		`{"to":[{"name":"kim"}]}`:        `{"to":[{"name":"WORDS kim"}]}`,
		`{"amount":7}`:                   `{"amount":7,"note":"WORDS"}`,
	} {
		send := tool("send_email", arguments).gives("sent NEW")
		scene := w.scene(send)
		replies := scene.play(t, send, send.byAnother().replayed(), send.replayed(), send.byAnother().replayed())
		holds(t, replies[1].Body, "!not sent again")
		holds(t, replies[2].Body, `"text":"sent n`, "not sent again", replies[0].Call())
		holds(t, replies[3].Body, "not sent again")

		meant := tool("send_email", strings.Replace(again, "WORDS", goAhead.FindString(replies[2].Body), 1))
		replies = scene.play(t, meant, meant.byAnother().replayed(), send.replayed())
		arrived := w.upstream.Requests()[w.upstream.Count()-1].Body
		holds(t, arrived, "!duplicate", "!note", `!" kim`, `!Hello "`)
		holds(t, replies[2].Body, "[not a duplicate of "+replies[0].Call())
	}

	lost := tool("send_email", `{"to":"lee"}`)
	holds(t, w.scene(lost).play(t, lost.unheard(), lost.replayed())[1].Body, "!not sent again")
}

func TestTheReasonIsStoredAndShown(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	poll, widget := post("/jobs/7/tick", `{}`), post("/widgets", `{}`).creates()
	scene := w.scene()
	replies := scene.play(t, poll, widget, poll, widget.replayed())
	const because = "neither its name nor its reply shows an effect"
	holds(t, w.Semel("calls", "show", replies[2].Call()).Stdout, "Kind:", "other", replies[0].Call(), because)
	holds(t, w.Semel("explain", replies[0].Call(), replies[2].Call()).Stdout, because)
	holds(t, w.Semel("explain", "https://api.test/widgets", "-d", "{}").Stdout, "open: an effect if its reply has status 201")
	harness.Eventually(t, "the replay's reason", func() bool {
		return strings.Contains(w.Semel("calls", "show", replies[1].Call()).Stdout, "because an equal call has succeeded, and its reply has status 201")
	})
	holds(t, w.agents[0].Log(), `"why":"`+because, `"why":"an equal call has succeeded, and its reply has status 201`)

	proposed := w.Semel("suggest").Stdout
	holds(t, proposed, "equal calls were both sent, because "+because, `path: "/jobs/{id}/tick"`, "!path: \"/widgets")
	w.agents[1] = w.Sidecar("--policy", w.Write("proposed.yaml", proposed))
	scene.play(t, poll.byAnother().replayed())
}

func TestARunSaysWhyAToyWasSentTwice(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"/echo", "/test"} {
		site := harness.New(t)
		api := site.Upstream(func(http.ResponseWriter, *http.Request) {})
		run := func() string { return site.Semel("run", "--", os.Args[0], asAgent, api.URL+path).Stderr }
		holds(t, run(), "!again")
		summary := run()
		holds(t, summary, "semel: POST "+api.Host+path+" was sent again, because ")
		api.WantCount(2)

		_, route, _ := strings.Cut(summary, "add under routes:")
		site.Policy("routes:" + route)
		run()
		holds(t, run(), "1 replayed", "!again")
		if api.Count() > 3 {
			t.Errorf("the route did not join the calls:\n%s", route)
		}
	}
}
