package defaults_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestEffectsAreOnceUnderAnyName(t *testing.T) {
	transcripts := map[string][]step{
		"a thread in a channel": once(post("/api/v10/channels/71/threads", `{"name":"plans"}`).creates()),
		"a direct message":      once(post("/2/dm_conversations", `{"participant_ids":["7"]}`).gives(`{"data":{"dm_conversation_id":"NEW"}}`)),
		"a balance transfer":    once(post("https://balance-control-test.adyen.com/balance-control/api/v2/balanceTransfers", `{"amount":7}`)),
		"a merge of balances":   once(post("https://pal-test.adyen.com/pal/servlet/StoredValue/v46/mergeBalance", `{"reference":"r"}`)),
		"an executed payment":   once(post(paypal+"/v1/payments/payment/PAY-1/execute", `{"payer_id":"7"}`).gives(`{"id":"PAY-1"}`)),
		"status 201":            once(post("/widgets", `{"n":1}`).answers(http.StatusCreated)),
		"a new id":              once(post("/widgets", `{"n":1}`).gives(`{"widget":{"id":"NEW"}}`)),
		"a key":                 once(post("/widgets", `{"n":1}`).with("Idempotency-Key: order-7")),
		"a tool with a new id":  once(tool("stripe_api_write", `{"path":"/v1/refunds"}`).gives(`{"id":"NEW"}`)),
	}
	for name := range strings.FieldsSeq(
		"merge_pull_request pull_request_review_write issue_write generate_invoice draft_email push_files create_merge_request_thread") {
		transcripts[name] = once(tool(name, `{"repo":"r"}`))
	}
	playAll(t, transcripts)
}

func TestAGraphQLMutationIsOnceHoweverItIsSent(t *testing.T) {
	const made = `{"data":{"createWidget":{"widget":{"id":"NEW"}}}}`
	const persisted = `{"extensions":{"persistedQuery":{"sha256Hash":"ab12"}}}`
	long := strings.Repeat("{a:1}", 32<<10)
	playAll(t, map[string][]step{
		"inline":             once(post("/graphql", `{"query":"mutation { pay(items:[`+long+`]) }"}`)),
		"a long query":       each(post("/graphql", `{"query":"{ orders(of:[`+long+`]) { id } }"}`).gives(made)),
		"with its variables": once(post("/graphql", `{"query":"mutation { createWidget }","variables":"`+strings.Repeat("x", 9<<20)+`"}`).gives(made)),
		"multipart": once(post("/graphql", "--b\r\nContent-Disposition: form-data; name=\"operations\"\r\n\r\n{\"query\":\"mutation { pay }\"}\r\n--b--\r\n").
			with("Content-Type: multipart/form-data; boundary=b")),
		"persisted":         once(post("/graphql", persisted).gives(made)),
		"a persisted query": each(post("/graphql", persisted).gives(`{"data":{"order":{"id":"NEW"}}}`)),
	})
}

func TestARenewedTokenIsTheSameCaller(t *testing.T) {
	login := func(proof, token string) step {
		return form("/oauth2/token", proof).gives(fmt.Sprintf(`{"access_token":%q,"refresh_token":"r-%[1]s"}`, token))
	}
	as := func(token string, s step) step { return s.with("Authorization: Bearer " + token) }
	jwt := func(subject string, serial int) string {
		return "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"iss":"idp","sub":%q,"jti":"%d"}`, subject, serial)) + ".c2ln"
	}
	const kim, lee = "grant_type=client_credentials&client_id=kim&client_secret=", "grant_type=client_credentials&client_id=lee&client_secret=b"
	payout := post("/payouts", `{"to":"pat","amount":7}`).creates().gives(`{"id":"p1"}`)
	mail := tool("send_email", `{"to":"pat","subject":"Hello"}`)
	inSession := mail.with("Mcp-Session-Id: s1")
	playAll(t, map[string][]step{
		"client credentials": {
			login(kim+"a", "a1"), as("a1", payout).unheard(), login(kim+"a", "a2"), as("a2", payout).replayed(),
			login(kim+"a", "a3").byAnother(), as("a3", payout).byAnother().replayed(), login(lee, "a4"), as("a4", payout),
			as("a2", del("/payouts/p1")), as("a1", payout),
		},
		"another secret": {login(kim+"a", "b1"), as("b1", payout).unheard(), login(kim+"b", "b2"), as("b2", payout)},
		"a refresh, over MCP": {
			login("grant_type=authorization_code&code=1", "c1"), as("c1", mail).unheard(),
			login("grant_type=refresh_token&refresh_token=r-c1", "c2"), as("c2", mail).replayed(),
			login("grant_type=authorization_code&code=2", "c3"), as("c3", mail),
		},
		"a subject that is only claimed": {
			as(jwt("kim", 1), payout).unheard(), as(jwt("kim", 2), payout).refused("already_done"), as(jwt("lee", 3), payout),
			as(jwt("kim", 1), payout).replayed(), as(jwt("kim", 2), payout),
		},
		"an MCP session": {as("d1", inSession).unheard(), as("d2", inSession).refused("refused"), as("d3", mail.with("Mcp-Session-Id: s2"))},
	})
}

func TestAClaimEarnsNoResult(t *testing.T) {
	t.Parallel()
	token := "Authorization: Bearer e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"sub":"kim"}`))
	refund := form(stripe+"/refunds", "charge=ch_1").gives(`{"id":"HUSH"}`)
	w := newWorld(t)
	replies := w.scene().play(t, refund.with(token+".real").unheard(), refund.with(token+".forged").refused("already_done"))
	holds(t, replies[1].Body, "!HUSH")
	// Nor is an unknown call sent again in its name.
	w.scene().play(t, refund.with(token+".real").answers(500), refund.with(token+".forged").refused("outcome_unknown"))
}

func TestAnAbortCompensatesWhatOnlySeemsUndone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Policy(`
routes:
  - {name: pay, match: {path: "/carts/{id}/pay"}, compensate: {path: "/carts/{id}/refund", params: {id: $.path.id}}}
  - {name: book, match: {path: /bookings}, effect: auto, compensate: {path: "/bookings/{id}/refund", params: {id: $.result.id}}}
`)
	w.agents[0] = w.Sidecar("--task", "trip")
	pay := post("/carts/7/pay", `{}`).answers(http.StatusSeeOther)
	pay.replyHeader = http.Header{"Location": {"/carts/7"}}
	book := func(id string) step { return post("/bookings", `{"room":"`+id+`-room"}`).gives(`{"id":"` + id + `"}`) }
	w.scene().play(t, pay, del("/carts/7"), pay.replayed(), book("b1"), post("/bookings/b1/cancel", ""), book("b2"), del("/bookings/b2"))

	before := w.upstream.Count()
	if output := w.Semel("tasks", "abort", "trip"); !strings.Contains(output.Stdout, "is aborted") {
		t.Fatalf("%+v", output)
	}
	var sent []string
	for _, request := range w.upstream.Requests()[before:] {
		sent = append(sent, request.Target)
	}
	if got := strings.Join(sent, " "); got != "/bookings/b1/refund /carts/7/refund" {
		t.Errorf("the abort sent %s", got)
	}
}
