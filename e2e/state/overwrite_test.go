package state_test

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// asSummariser, followed by a document's URL and a model's, makes this binary an agent.
const asSummariser = "-as-summariser"

// summarise reads the document, asks the model, and puts the document back.
func summarise(document, model string) error {
	client := http.Client{Transport: &http.Transport{Proxy: func(*http.Request) (*url.URL, error) { return url.Parse(os.Getenv("HTTP_PROXY")) }}}
	for _, step := range [][3]string{{http.MethodGet, document}, {http.MethodGet, model}, {http.MethodPut, document, summarised}} {
		request, err := http.NewRequest(step[0], step[1], strings.NewReader(step[2]))
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
		fmt.Println(step[0], response.StatusCode)
	}
	return nil
}

func TestAnOverwriteIsReportedWithTheRuleThatStopsIt(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	api := newAPI(site, unreviewed)
	document := api.URL + "/conversations/1"
	// The reviewer's whole run is over while the summariser thinks.
	run := func(reviews bool) harness.Output {
		api.set(unreviewed)
		asked, gate := make(chan struct{}), harness.NewGate(t)
		model := site.Upstream(func(http.ResponseWriter, *http.Request) {
			close(asked)
			gate.Wait()
		})
		summariser := site.Start("run", "--", os.Args[0], asSummariser, document, model.URL)
		if <-asked; reviews {
			reviewer := site.Sidecar()
			if reply := reviewer.Do(http.MethodPatch, document, `{"reviewed":true}`); reply.Status != ok {
				t.Fatalf("%+v", reply)
			}
			reviewer.Stop()
		}
		gate.Open()
		return summariser.Wait()
	}
	const finding = "overwrote a write that its agent had not read"

	if alone := run(false); strings.Contains(alone.Stderr+site.Semel("suggest").Stdout, finding) {
		t.Errorf("an agent alone is reported: %+v", alone)
	}
	overwrote := run(true)
	_, rule, _ := strings.Cut(overwrote.Stderr, "add under resources:\n")
	if !strings.Contains(overwrote.Stderr, "PUT "+api.Host+"/conversations/1 "+finding) || api.document() != summarised {
		t.Fatalf("the API has %s after %+v", api.document(), overwrote)
	}
	suggested := site.Semel("suggest").Stdout
	if !strings.Contains(suggested, finding) {
		t.Errorf("semel suggest says:\n%s", suggested)
	}

	for _, policy := range []string{"resources:\n" + rule, suggested} {
		site.Policy(policy)
		if guarded := run(true); !strings.Contains(guarded.Stdout, "PUT 409") || api.document() != reviewed {
			t.Errorf("the API has %s after %+v under:\n%s", api.document(), guarded, policy)
		}
	}
}

func TestWhichPutsAreOverwrites(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Store()
	api, one, two := newAPI(site, `{}`), site.Sidecar(), site.Sidecar()
	callers := map[byte]func(method, url string){
		'a': func(method, url string) { one.Do(method, url, "") },
		'b': func(method, url string) { two.Do(method, url, "") },
		'c': func(method, url string) { two.Do(method, url, "", `If-Match: "1"`) },
		's': func(method, url string) { one.Do(method, url, "", "Semel-Session: s") },
		't': func(method, url string) { one.Do(method, url, "", traced(1)) },
		'u': func(method, url string) { one.Do(method, url, "", traced(2)) },
		'n': func(method, url string) { one.Do(method, url, "", newTrace()) },
	}
	// Each step is a caller, and then r for GET or w for PUT.
	stories := map[string]bool{
		"ar-br-aw-bw": true, "ar-br-bw-aw": true, "ar-aw-bw": true, "ar-sr-sw-aw": true, "tr-ur-tw-uw": true,
		"ar-aw-br-bw-ar-aw": false, "ar-ar-aw-aw": false, "nr-nw-nw-nr-nw": false, "tr-tw-ur-uw": false, "ar-cr-aw-cw": false,
	}
	for story := range stories {
		for step := range strings.SplitSeq(story, "-") {
			callers[step[0]](map[byte]string{'r': http.MethodGet, 'w': http.MethodPut}[step[1]], api.URL+"/"+story)
		}
	}
	one.Stop()
	two.Stop()

	var report struct {
		Proposals []struct{ Kind, Route string }
	}
	site.JSON(&report, "suggest")
	reported := map[string]bool{}
	for _, proposal := range report.Proposals {
		reported[strings.TrimPrefix(proposal.Route, api.Host+"/")] = proposal.Kind == "overwrite"
	}
	for story, want := range stories {
		if reported[story] != want {
			t.Errorf("%s is reported: %t", story, !want)
		}
	}
}

func TestWatchingForOverwritesCostsLittle(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	store := site.Store()
	api, sidecar, etcd := newAPI(site, `{}`), site.Sidecar(), connect(t, store)
	revision := func() int64 {
		reply, err := etcd.Get(t.Context(), "/semel/", clientv3.WithPrefix(), clientv3.WithCountOnly())
		if err != nil {
			t.Fatal(err)
		}
		return reply.Header.Revision
	}
	const puts = 500
	put := func() {
		for i := range puts {
			sidecar.Do(http.MethodPut, fmt.Sprint(api.URL, "/files/", i), `{}`).Want(t, ok, "")
		}
	}
	before := revision()
	put()
	if after := revision(); after-before > puts/10 {
		t.Errorf("%d PUTs made %d transactions", puts, after-before)
	}
	store.Kill()
	put()
	api.WantCount(2 * puts)
}
