package e2e

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// wantLines wants a command to succeed, and to print each pattern and no secret.
func wantLines(t *testing.T, output harness.Output, patterns ...string) {
	t.Helper()
	if output.Code != 0 || strings.Contains(output.Stdout, "HUSH") {
		t.Fatalf("got %+v", output)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(output.Stdout) {
			t.Errorf("no %s in:\n%s", pattern, output.Stdout)
		}
	}
}

func TestExplainARequest(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Policy(`
routes:
  - {name: book, match: {path: /bookings}, ignore: $.body.note, fields: {$.body.cabin: {default: economy}}}
  - {name: refund, match: {path: /refunds}, same_by: {order: $.body.order}}
`)
	wantLines(t, site.Semel("explain", "--task", "trip-1", "-sS", "https://air.test/bookings?api_key=HUSH", "-u", "me:HUSH",
		"-H", "X-Request-Id: 1", "--json", `{"seat":"1A","note":"hi\u001b[2J","password":"HUSH"}`),
		`Route: +book`, `Why: +route "book" at .*:3:6`, `Effect: +once`, `Window: +24h\n`,
		`credentials +header authorization, query api_key`, `task +trip-1`, `\$.body.cabin +"economy"`,
		`(?s)Left out.*\$.body.note +the route ignores it.*x-request-id`)
	wantLines(t, site.Semel("explain", "curl", "-X", "POST", "air.test/flights/search"), `built-in rule "read".*\(search\)`, `Effect: +none`)
	wantLines(t, site.Semel("explain", "air.test/refunds", "-d", "a=1"), `Refused: +field_missing.*\$.body.order`)

	var tool struct{ Protocol, Operation, Effect string }
	site.JSON(&tool, "explain", "stdio://shop/", "--json", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"send_mail"}}`)
	if tool.Protocol != "mcp" || tool.Operation != "send_mail" || tool.Effect != "once" {
		t.Errorf("got %+v", tool)
	}
	for _, args := range [][]string{{"explain"}, {"explain", "019b76da"}, {"explain", "a.test", "b.test"}, {"explain", "a.test", "-H", "x"}} {
		if output := site.Semel(args...); output.Code != 2 {
			t.Errorf("%q: got %+v", args, output)
		}
	}
}

func TestExplainTwoCalls(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	api, sidecar := site.Upstream(nil), site.Sidecar()
	pay := func(body string, headers ...string) string {
		return sidecar.Post(api.URL+"/pay", body, headers...).Want(t, 201, "executed").Call()
	}
	first := pay(`{"amount":7,"note":"rent"}`, "Authorization: HUSH-a")
	wantLines(t, site.Semel("explain", first, pay(`{"note":"Rent","amount":7.0}`, "Authorization: HUSH-a", "User-Agent: other")),
		`differ only in \$.body.note`, `"rent" +"Rent"`)
	wantLines(t, site.Semel("explain", first, pay(`{"amount":7,"note":"rent"}`, "Authorization: HUSH-b", "Semel-Task: t", "Semel-Repeat: 2")),
		`differ in 3 parts`, `credentials +"account`, `task +\(absent\) +"t"`, `repeat +\(absent\) +"2"`)
	wantLines(t, site.Semel("explain", pay(`{"password":"HUSH-a"}`), pay(`{"password":"HUSH-b"}`)), `differed in a secret`)

	wantLines(t, site.Semel("calls", "release", first))
	wantLines(t, site.Semel("explain", pay(`{"amount":7,"note":"rent"}`, "Authorization: HUSH-a"), first), `same call, but the earlier one was released`)
}

func TestObserveSuggestEnforce(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	api := site.Upstream(replyWith(200, `{"id":"t1"}`)) // which makes a poll look like an effect
	traffic := func(sidecar *harness.Sidecar) {
		for _, body := range []string{
			`{"to":"kim","amount":7,"note":"rent"}`, `{"to":"kim","amount":7,"note":"rent"}`, `{"to":"kim","amount":7,"note":"the rent"}`,
			`{"to":"lee","amount":7,"note":"the rent"}`, `{"to":"lee","amount":8,"note":"the rent"}`,
		} {
			sidecar.Post(api.URL+"/accounts/7/payments", body)
		}
		sidecar.Post(api.URL+"/mail", `{"n":1}`, "X-Attempt: 1")
		sidecar.Post(api.URL+"/mail", `{"n":1}`, "X-Attempt: 2")
		for range 4 {
			sidecar.Post(api.URL+"/jobs/tick", `{}`)
		}
	}
	site.Policy("mode: observe")
	observer := site.Sidecar()
	traffic(observer)
	observer.Get(api.URL + "/carts/7")
	observer.Do(http.MethodPut, api.URL+"/carts/7", `{}`)
	observer.Do(http.MethodPut, api.URL+"/uploads/7", `{}`)
	api.WantCount(14)

	var suggested harness.Output
	harness.Eventually(t, "the observed calls to be in the ledger", func() bool {
		suggested = site.Semel("suggest")
		return strings.Contains(suggested.Stdout, "/carts/{id}") && regexp.MustCompile(`tick +1 +0 +0 +3 +0`).MatchString(suggested.Stdout)
	})
	wantLines(t, suggested, `/accounts/{id}/payments +4 +0 +0 +1 +0`, `# Proposal`, `No rule is proposed for .*\$.body.amount`)
	if strings.Contains(suggested.Stdout, "uploads") {
		t.Errorf("a PUT with no read is proposed:\n%s", suggested.Stdout)
	}

	// The proposals join the notes and the attempts, keep kim from lee and 7
	// from 8, and let every poll through.
	site.Policy(suggested.Stdout)
	traffic(site.Sidecar("--task", "enforced"))
	api.WantCount(14 + 3 + 1 + 4)
}
