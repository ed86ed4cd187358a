//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// wantCheck runs `semel check`, and wants the verdicts, each as "check=status".
func wantCheck(t *testing.T, site *harness.Site, verdicts string, args ...string) string {
	t.Helper()
	output := site.Semel(append([]string{"check", "--json"}, args...)...)
	var findings []struct{ Check, Status, Next string }
	if err := json.Unmarshal([]byte(output.Stdout), &findings); err != nil {
		t.Fatalf("%v in %+v", err, output)
	}
	var got []string
	code := 0
	for _, finding := range findings {
		if finding.Status != "ok" {
			got = append(got, finding.Check+"="+finding.Status)
		}
		if finding.Status == "fail" && finding.Next != "" {
			code = 1
		}
	}
	if strings.Join(got, " ") != verdicts || output.Code != code || len(findings) < 6 {
		t.Errorf("semel check %q: %+v\nwant all ok but %q", args, output, verdicts)
	}
	return output.Stdout
}

func TestCheckNamesWhatIsWrongOnOneMachine(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	api := site.TLSUpstream(nil)
	wantExit(t, site, 0, "ok    policy", "check")
	if report := wantCheck(t, site, "", append([]string{"--"}, goAgent(api.URL+"/payments")...)...); !strings.Contains(report, api.Host) {
		t.Errorf("the host is not named in %s", report)
	}
	wantCheck(t, site, "capture=fail", "--", "echo", "no call")
	wantCheck(t, site, "capture=fail", "--", "./no-such-agent")
	wantCheck(t, site, "secret=fail", "--secret-file", site.Write("wrong", strings.Repeat("w", 32)))
	faulty := []string{"--policy", site.Write("faulty.yaml", "windw: 1h"), "--upstream-ca", site.Write("empty.pem", ""), "--"}
	wantCheck(t, site, "policy=fail ca=fail capture=skip", append(faulty, goAgent(api.URL+"/refunds")...)...)
	api.WantCount(1)
}

func TestCheckNamesWhatIsWrongWithACluster(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	store := site.Store()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	away := site.Start("check", "--etcd", silent.Addr().String())

	if report := wantCheck(t, site, "secret=warn"); !strings.Contains(report, "of the store's") {
		t.Errorf("the clocks were not compared: %s", report)
	}
	// Had the check given the store its own secret, this one would be refused.
	site.Setenv("SEMEL_SECRET_FILE", site.Write("secret", strings.Repeat("s", 32)))
	site.Calls()
	wantCheck(t, site, "store=warn", "--etcd", store.Endpoint+","+silent.Addr().String())

	if output := away.Wait(); output.Code != 1 || !strings.Contains(output.Stdout, "FAIL  store") || !strings.Contains(output.Stdout, "Next: ") {
		t.Errorf("with no answer from etcd: %+v", output)
	}
}

func TestCheckSeesAFullStore(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Setenv("SEMEL_QUOTA", "1MiB")
	store := site.Store()
	site.Calls()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{store.Endpoint}, Logger: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	for i := 0; err == nil; i++ {
		_, err = client.Put(t.Context(), fmt.Sprint("/other/", i), strings.Repeat("x", 400<<10))
	}
	wantCheck(t, site, "store=fail quota=fail")
}

func TestCompletionOffersTheIDsThatACommandCanTake(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	api, sidecar := site.Upstream(nil), site.Sidecar()
	call := sidecar.Post(api.URL+"/payments", `{}`, "Semel-Task: trip-1").Call()
	for _, task := range []string{"trip-2", "$(date)", "--help"} {
		sidecar.Post(api.URL+"/payments", `{}`, "Semel-Task: "+task).Want(t, 201, "executed")
	}
	wantExit(t, site, 0, "completed", "tasks", "complete", "trip-1")
	for line, want := range map[string]string{
		"tasks show ":                "trip-2 trip-1",
		"tasks abort ":               "trip-2",
		"calls list --task trip-1":   "trip-1",
		"calls release " + call[:30]: call,
		"calls resolve ":             "",
		"tasks show --state " + harness.New(t).State + " ": "",
	} {
		offered, _, _ := strings.Cut(site.Semel(strings.Split("__completeNoDesc "+line, " ")...).Stdout, ":36")
		if got := strings.Join(strings.Fields(offered), " "); got != want {
			t.Errorf("semel %s: got %q, want %q", line, got, want)
		}
	}
}
