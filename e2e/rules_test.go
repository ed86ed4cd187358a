package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestAnExclusiveCallHasOneHolder(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Policy(`
routes:
  - name: claim
    match: {path: "/jobs/{id}/claim"}
    effect: exclusive
    same_by: {job: $.path.id}
    undone_by: {route: give-up, when: {$.path.id: $.path.id}}
  - {name: give-up, match: {path: "/jobs/{id}/release"}}
`)
	api := site.Upstream(nil)
	agents := []*harness.Sidecar{site.Sidecar("--agent", "a"), site.Sidecar("--agent", "b")}
	claim := func(agent, job int) harness.Reply {
		return agents[agent].Post(fmt.Sprintf("%s/jobs/%d/claim", api.URL, job), `{}`, fmt.Sprint("Authorization: key-", agent))
	}

	replies := make([]harness.Reply, 2)
	var racers sync.WaitGroup
	for agent := range agents {
		racers.Go(func() { replies[agent] = claim(agent, 1) })
	}
	racers.Wait()
	winner := 0
	if replies[0].Status != http.StatusCreated {
		winner = 1
	}
	loser := 1 - winner
	replies[winner].Want(t, 201, "executed")
	replies[loser].Want(t, 409, "already_claimed")
	claim(winner, 1).Want(t, 201, "replayed")
	api.WantCount(1)

	claim(loser, 2).Want(t, 201, "executed")
	agents[winner].Post(api.URL+"/jobs/1/release", `{}`).Want(t, 201, "executed")
	claim(loser, 1).Want(t, 201, "executed")
	claim(winner, 1).Want(t, 409, "already_claimed")
	api.WantCount(4)
}

// One sidecar serves all of these, each at an upstream of its own.
func TestRulesThatNeedTheLedger(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Policy(`
routes:
  - {name: trusted, match: {path: /trusted}, caller_key: trust}
  - {name: book, match: {method: POST, path: /bookings}, undone_by: {route: cancel, when: {$.path.id: $.result.id}}}
  - {name: cancel, match: {path: "/bookings/{id}/cancel"}}
  - {name: seat, match: {path: /seats}, undone_by: {route: unseat, when: {$.body.seat: $.body.seat}}}
  - {name: unseat, match: {path: /unseat}}
  - name: refund-rest
    match: {path: "/orders/{order}/refunds"}
    operation: refund
    share: billing
    same_by: {order: $.path.order, amount: $.body.amount}
  - name: refund-mcp
    match: {protocol: mcp, name: refund_order}
    operation: refund
    share: billing
    same_by: {order: $.body.order_id, amount: $.body.amount}
  - {name: watched, match: {path: /watched}, mode: observe, same_by: {n: $.body.n}, upstream_key: {field: $.body.key}}
  - {name: keyed, match: {path: /keyed}, upstream_key: {field: $.body.key}}
  - {name: judged, match: {path: /judged}, failed_when: $.result.error, unknown_when: $.result.maybe, not_executed_on: [503]}
`)
	sidecar := site.Sidecar()

	t.Run("a trusted key gets the IETF draft's answers", func(t *testing.T) {
		gate := harness.NewGate(t)
		api := site.Upstream(gate.Created)
		url := api.URL + "/trusted"
		sidecar.Post(url, `{"n":1}`).Want(t, 400, "field_missing")
		first := sidecar.Go(url, `{"n":1}`, "Idempotency-Key: k1")
		api.WaitFor(1)
		sidecar.Post(url, `{"n":1}`, "Idempotency-Key: k1").Want(t, 409, "in_progress")
		gate.Open()
		(<-first).Want(t, 201, "executed")
		sidecar.Post(url, `{"n":1.0}`, `Idempotency-Key: "k1"`).Want(t, 201, "replayed")
		sidecar.Post(url, `{"n":2}`, "Idempotency-Key: k1").Want(t, 422, "key_reused")
		sidecar.Post(url, `{"n":1}`, "Idempotency-Key: 168d5b4a-fb29-4758-8a93-3a5a83e92331").Want(t, 201, "executed")
		api.WantCount(2)
	})

	t.Run("an undo releases only its own execution", func(t *testing.T) {
		api := site.Upstream(nil)
		book := func(mark string) { t.Helper(); sidecar.Post(api.URL+"/bookings", `{"seat":"1A"}`).Want(t, 201, mark) }
		book("executed") // as booking 1
		sidecar.Post(api.URL+"/bookings/9/cancel", `{}`).Want(t, 201, "executed")
		book("replayed")
		sidecar.Post(api.URL+"/bookings/1/cancel", `{}`, "Semel-Task: another").Want(t, 201, "executed")
		book("executed") // as booking 4
		sidecar.Post(api.URL+"/bookings/1/cancel", `{}`, "Semel-Task: another")
		book("replayed")
	})

	t.Run("book, cancel, book, cancel in the same words", func(t *testing.T) {
		api := site.Upstream(nil)
		for _, path := range []string{"/seats", "/unseat", "/seats", "/unseat"} {
			sidecar.Post(api.URL+path, `{"seat":"1A"}`).Want(t, 201, "executed")
			sidecar.Post(api.URL+path, `{"seat":"1A"}`).Want(t, 201, "replayed")
		}
		api.WantCount(4)
	})

	t.Run("DELETE undoes the POST that created its URL", func(t *testing.T) {
		api := site.Upstream(nil)
		sidecar.Post(api.URL+"/notes", `{}`).Want(t, 201, "executed")
		sidecar.Do(http.MethodDelete, api.URL+"/notes/9", "").Want(t, 201, "executed")
		sidecar.Post(api.URL+"/notes", `{}`).Want(t, 201, "replayed")
		sidecar.Do(http.MethodDelete, api.URL+"/notes/1", "").Want(t, 201, "executed")
		sidecar.Post(api.URL+"/notes", `{}`).Want(t, 201, "executed")
		api.WantCount(4)
	})

	t.Run("a share group joins protocols and credentials", func(t *testing.T) {
		api := site.Upstream(nil)
		sidecar.Post(api.URL+"/orders/7/refunds", `{"amount":10.5}`, "Authorization: a").Want(t, 201, "executed")
		reply := sidecar.Post(api.URL+"/mcp",
			`{"jsonrpc":"2.0","id":8,"method":"tools/call","params":{"name":"refund_order","arguments":{"order_id":7,"amount":"10.50"}}}`,
			"Authorization: b", "Accept: application/json, text/event-stream", "Mcp-Protocol-Version: 2025-11-25").Want(t, 200, "replayed")
		if !strings.Contains(reply.Body, `"id":8`) || !strings.Contains(reply.Body, `{"id":1}`) {
			t.Errorf("the tool's answer is %s", reply.Body)
		}
		sidecar.Post(api.URL+"/orders/7/refunds", `{}`).Want(t, 422, "field_missing")
		sidecar.Post(api.URL+"/orders/7/refunds", `{"amount":105}`).Want(t, 201, "executed")
		if refunds, tools := countHolding(api, "amount"), countHolding(api, "tools/call"); refunds != 2 || tools != 0 {
			t.Errorf("the upstream got %+v", api.Requests())
		}
	})

	t.Run("an observed route changes and blocks nothing", func(t *testing.T) {
		api := site.Upstream(nil)
		bodies := []string{`{ "n": 1 }`, `{ "n": 1 }`, `{}`}
		for _, body := range bodies {
			sidecar.Post(api.URL+"/watched", body).Want(t, 201, "")
		}
		api.WantCount(len(bodies))
		for i, request := range api.Requests() {
			if request.Body != bodies[i] || request.Header.Get("Idempotency-Key") != "" {
				t.Errorf("call %d arrived as %s with %v", i, request.Body, request.Header)
			}
		}
	})

	t.Run("a key goes in its field", func(t *testing.T) {
		api := site.Upstream(nil)
		sidecar.Post(api.URL+"/keyed", `{"n":9007199254740993}`).Want(t, 201, "executed")
		sidecar.Post(api.URL+"/keyed", `{"n":9007199254740993,"key":"168d5b4a-fb29-4758-8a93-3a5a83e92331"}`).Want(t, 201, "replayed")
		sidecar.Post(api.URL+"/keyed", `{"n":9007199254740993, "key":"order-2"}`).Want(t, 201, "executed")
		api.WantCount(2)
		attached, kept := api.Requests()[0].Body, api.Requests()[1].Body
		if !regexp.MustCompile(`^{"key":"[0-9a-f]{32}","n":9007199254740993}$`).MatchString(attached) || kept != `{"n":9007199254740993, "key":"order-2"}` {
			t.Errorf("the upstream got %s and %s", attached, kept)
		}
	})

	t.Run("a route says what a reply proves", func(t *testing.T) {
		for _, c := range []struct {
			status       int
			body, second string
		}{
			{200, `{"error":"declined"}`, "executed"}, {200, `{"error":null}`, "replayed"}, {200, `{"maybe":true}`, "outcome_unknown"},
			{503, `{}`, "executed"}, {500, `{"error":"oops"}`, "outcome_unknown"},
		} {
			api := site.Upstream(replyWith(c.status, c.body))
			sidecar.Post(api.URL+"/judged", `{}`).Want(t, c.status, "executed")
			second := sidecar.Post(api.URL+"/judged", `{}`)
			if got := cmp.Or(second.Code(), second.Outcome()); got != c.second || (api.Count() == 2) != (c.second == "executed") {
				t.Errorf("after %d %s: got %s and %d sends, want %s", c.status, c.body, got, api.Count(), c.second)
			}
		}
	})
}

// countHolding counts the requests whose bodies hold the text. A sidecar also
// asks an MCP server about its tools, which is no effect.
func countHolding(api *harness.Upstream, text string) (count int) {
	for _, request := range api.Requests() {
		if strings.Contains(request.Body, text) {
			count++
		}
	}
	return count
}

func replyWith(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func TestProfilesOnMocks(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	// Like PayPal, it executes each key once. Its first reply is lost.
	var executed sync.Map
	paypal := site.Upstream(func(w http.ResponseWriter, r *http.Request) {
		if _, again := executed.LoadOrStore(r.Header.Get("PayPal-Request-Id"), true); !again {
			panic(http.ErrAbortHandler)
		}
		harness.Created(w, r)
	})
	twilio := site.Upstream(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	slack := site.Upstream(replyWith(200, `{"ok":true}`))
	site.Policy(fmt.Sprintf("profiles: [{use: paypal, host: %q}, {use: twilio, host: %q}, {use: slack, host: %q}]", paypal.Host, twilio.Host, slack.Host))
	sidecar := site.Sidecar()

	sidecar.Post(paypal.URL+"/v2/checkout/orders", `{}`).Want(t, 201, "executed")
	sidecar.Post(paypal.URL+"/v2/checkout/orders", `{}`, "PayPal-Request-Id: 168d5b4a-fb29-4758-8a93-3a5a83e92331").Want(t, 201, "replayed")
	paypal.WantCount(2)
	if sends := paypal.Requests(); len(sends[0].Header.Get("PayPal-Request-Id")) != 32 {
		t.Errorf("PayPal got the headers %v", sends[0].Header)
	}

	const messages = "/2010-04-01/Accounts/AC1/Messages.json"
	sidecar.Post(twilio.URL+messages, `{}`).Want(t, 502, "outcome_unknown")
	sidecar.Post(twilio.URL+messages, `{}`).Want(t, 409, "outcome_unknown")
	twilio.WantCount(1)

	for _, method := range []string{"conversations.replies", "conversations.replies", "reactions.add", "reactions.remove", "reactions.add", "chat.postMessage"} {
		sidecar.Post(slack.URL+"/api/"+method, `{"channel":"C1"}`)
	}
	sidecar.Post(slack.URL+"/api/chat.postMessage", `{"channel":"C1"}`).Want(t, 200, "replayed")
	slack.WantCount(6)
}
