package defaults_test

import (
	"fmt"
	"net/http"
	"testing"
)

const (
	stripe = "https://api.stripe.com/v1"
	paypal = "https://api-m.paypal.com"
	square = "https://connect.squareup.com/v2"
)

// each is a call that two agents both make, and both want.
func each(s step) []step { return []step{s, s.byAnother(), s} }

// once is a call that is repeated, by its agent and by another, and wanted once.
func once(s step) []step { return []step{s, s.replayed(), s.byAnother().replayed()} }

func TestEachHolderGetsItsOwn(t *testing.T) {
	const secret = `{"id":"NEW","client_secret":"NEW_secret"}`
	playAll(t, map[string][]step{
		"a payment intent":        each(form(stripe+"/payment_intents", "amount=2000&currency=usd&payment_method_types[]=card").gives(secret)),
		"a setup intent":          each(form(stripe+"/setup_intents", "usage=off_session").gives(secret)),
		"a customer's intent":     once(form(stripe+"/payment_intents", "amount=2000&currency=usd&customer=cus_1&confirm=true").gives(secret)),
		"a card's intent":         once(form(stripe+"/payment_intents", "amount=2000&currency=usd&payment_method=pm_1&confirm=true").gives(secret)),
		"a promotion code":        each(form(stripe+"/promotion_codes", "coupon=SPRING&max_redemptions=1").gives(`{"id":"NEW"}`)),
		"an empty customer":       each(form(stripe+"/customers", "").gives(`{"id":"NEW"}`)),
		"a named customer":        once(form(stripe+"/customers", "name=Kim").gives(`{"id":"NEW"}`)),
		"an empty account":        each(form(stripe+"/accounts", "type=express&capabilities[card_payments][requested]=true").gives(`{"id":"NEW"}`)),
		"an order to approve":     each(post(paypal+"/v2/checkout/orders", `{"intent":"CAPTURE"}`).creates().gives(`{"id":"NEW","links":[{"rel":"approve"}]}`)),
		"a cart":                  each(post("/carts", `{}`).creates()),
		"a kernel":                each(post("/api/kernels", `{"name":"python3"}`).creates()),
		"a sandbox":               each(post("/sandboxes", `{"templateID":"base"}`).creates()),
		"a container":             each(post("/containers/create", `{"Image":"alpine"}`).creates()),
		"an OAuth client":         each(post("/register", `{"client_name":"agent"}`).creates().gives(`{"client_id":"NEW"}`)),
		"a device code":           each(form("/login/device/code", "client_id=c1").gives(`{"device_code":"NEW"}`)),
		"a secret under any name": each(post("/workspaces", `{"size":"small"}`).creates().gives(`{"data":{"id":"NEW","access_token":"NEW"}}`)),
		"a conversation":          each(post("/ask", `{"question":"hello"}`).gives(`{"id":"NEW","conversation_id":"NEW"}`)),
		"a mail, and its thread":  once(post("/gmail/v1/users/me/messages/send", `{"raw":"VG86IGtpbQ"}`).gives(`{"id":"NEW","threadId":"NEW"}`)),
		"a handle whose reply was lost": {
			post("/carts", `{}`).creates().unheard(), post("/carts", `{}`).creates().byAnother(),
			post("/carts", `{}`).replayed(), post("/carts", `{}`).creates(),
		},
	})
}

func TestTheApplicationsOwnKeysTellCallsApart(t *testing.T) {
	credit := form(stripe+"/customers/cus_1/balance_transactions", "amount=-500").gives(`{"id":"NEW"}`)
	first := credit.keyed("Idempotency-Key")
	payout := post(paypal+"/v1/payments/payouts", `{"items":[{"receiver":"kim"}]}`).creates()
	pay := func(n int) step {
		return post(square+"/payments", fmt.Sprintf(`{"source_id":"c1","idempotency_key":"168d5b4a-fb29-4758-8a93-3a5a83e9233%d"}`, n))
	}
	python := credit.with("User-Agent: Stripe/v1 PythonBindings/17.2.0")
	ruby := credit.with("User-Agent: Stripe/v1 RubyBindings/15.0.0")
	var random []step
	for version := range 16 {
		random = append(random, python.with(fmt.Sprintf("Idempotency-Key: 168d5b4a-fb29-%x758-8a93-3a5a83e92331", (version+4)%16)).replayed())
	}
	random[0].want = "sent"
	derived := func(n int) step {
		return python.with(fmt.Sprint("Idempotency-Key: 168d5b4a-fb29-5758-8a93-3a5a83e9233", n))
	}
	playAll(t, map[string][]step{
		"Stripe":                {first, credit.keyed("Idempotency-Key"), first.replayed(), first.byAnother().replayed()},
		"PayPal":                {payout.keyed("PayPal-Request-Id"), payout.keyed("PayPal-Request-Id")},
		"Square":                {pay(1), pay(2), pay(1).replayed()},
		"a lost reply":          {first.unheard(), credit.keyed("Idempotency-Key").byAnother().replayed(), credit.keyed("Idempotency-Key")},
		"an SDK's random bytes": random,
		"an SDK's UUIDs":        {ruby.keyed("Idempotency-Key"), ruby.keyed("Idempotency-Key").replayed()},
		"UUIDs through an SDK":  {python.keyed("Idempotency-Key"), python.keyed("Idempotency-Key")},
		"derived UUIDs":         {derived(1).unheard(), derived(2), derived(1).replayed()},
	})
}

func TestReadsAndUpdatesByPOSTAreFresh(t *testing.T) {
	get, set := post("/pipeline", `[["get","n"]]`).gives(`[{"result":"1"}]`), post("/pipeline", `[["incr","n"]]`).gives(`[{"result":2}]`)
	busy := post("/calendar/v3/freeBusy", `{"items":[{"id":"primary"}]}`).gives(`{"calendars":{"primary":{"busy":[]}}}`)
	again := func(a, b step) []step { return []step{a, b, a} }
	move := func(to string) step {
		return post("/issue/K-7/transitions", `{"transition":{"id":"`+to+`"}}`).answers(201)
	}
	plan := func(name string) step { return form(stripe+"/plans/gold", "nickname="+name).gives(`{"id":"gold"}`) }
	note := func(text string) step {
		return form(stripe+"/transfers/tr_1", "description="+text).gives(`{"id":"tr_1"}`)
	}
	publish := post("/posts/7/publish", `{}`).gives(`{"id":7}`)
	click := post("/cart/add", `{"item":7}`).creates().with("Sec-Fetch-Site: same-origin")
	typing := post("/bot1:a/sendChatAction", `{"chat_id":7,"action":"typing"}`).gives(`{"ok":true,"result":true}`)
	confirm := form(stripe+"/payment_intents/pi_1/confirm", "")
	playAll(t, map[string][]step{
		"Redis over HTTP":      {get, set, get, set, set, get.byAnother()},
		"free, book, free":     again(busy, post("/calendar/v3/events", `{"at":"noon"}`).creates()),
		"a poll":               each(post("/jobs/j7/tick", `{}`).gives(`{"id":"j7","request_id":"NEW"}`)),
		"an update by a name":  each(post("/things/t7", `{"colour":"red"}`).gives(`{"id":"NEW"}`)),
		"trash and untrash":    again(post("/messages/m1/trash", "").gives(`{"id":"m1"}`), post("/messages/m1/untrash", "")),
		"transitions":          again(move("11"), move("21")),
		"publish, edit":        {publish, publish.byAnother().replayed(), request(http.MethodPut, "/posts/7", `{}`), publish, publish.replayed()},
		"a plan":               again(plan("a"), plan("b")),
		"a transfer's note":    again(note("a"), note("b")),
		"a browser's clicks":   {click, click, click},
		"typing":               {typing, typing},
		"a second confirm":     {confirm.gives(`{"status":"requires_action"}`), confirm.gives(`{"status":"succeeded"}`), confirm.replayed()},
		"a lost reply":         {set.unheard(), set.byAnother(), set.replayed(), set},
		"a lost read, a write": {get.unheard(), set, get},
	})
}

func TestInferencePasses(t *testing.T) {
	transcripts := map[string][]step{}
	for target, body := range map[string]string{
		"/api/chat": `{"model":"llama","messages":[]}`,
		"/v1/projects/p/locations/l/publishers/anthropic/models/claude:rawPredict": `{"anthropic_version":"vertex","messages":[]}`,
		"/model/claude/converse": `{"messages":[]}`,
		"/model/claude/invoke":   `{"messages":[]}`,
		"/v1beta/interactions":   `{"model":"gemini","input":"hi"}`,
		"/v1/images/generations": `{"prompt":"a cat"}`,
	} {
		ask := post(target, body).gives(`{"id":"NEW"}`)
		transcripts[target] = []step{ask.answers(503), ask.answers(529), ask.answers(500), ask, ask, ask.byAnother()}
	}
	playAll(t, transcripts)
}

func TestAnUnknownOutcomeHoldsBackWhatMayBeAnEffect(t *testing.T) {
	open, pay := post("/widgets", `{"n":1}`), post("/payments", `{"n":1}`)
	playAll(t, map[string][]step{
		"an error":               {open.answers(500), open.refused("outcome_unknown"), open.byAnother().refused("outcome_unknown")},
		"an overload":            {open.answers(503), open.answers(529), open},
		"an effect's overload":   {pay.answers(503), pay.refused("outcome_unknown")},
		"what made nothing":      {post("/widgets", `{"n":2}`), open.answers(500), open},
		"what once made a thing": {post("/widgets", `{"n":2}`).creates(), post("/widgets", `{"n":3}`), open.answers(500), open.refused("outcome_unknown")},
	})
}

func TestWhatWasUndoneExecutesAgain(t *testing.T) {
	book := post("/bookings", `{"room":7}`)
	redo := func(do, undo step) []step { return []step{do, do.replayed(), undo, do, do.replayed()} }
	stands := func(do, other step) []step { return []step{do, other, do.replayed()} }
	comment, pay := post("/issues/7/comments", `{"body":"the build is green again"}`).creates(), post("/payments", `{"amount":9}`)
	event := tool("calendar.create_event", `{"name":"Review"}`).gives("00000300")
	deleteEvent := tool("calendar.delete_event", `{"event_id":"00000300"}`)
	annotated := deleteEvent
	annotated.annotations = `{"idempotentHint":true}`
	redirected := post("/carts/7/pay", `{}`).answers(http.StatusSeeOther)
	redirected.replyHeader = http.Header{"Location": {"/carts/7"}}
	const slack = "https://slack.com/api/chat."
	playAll(t, map[string][]step{
		"cancelled by its path":   redo(book.gives(`{"id":"b1"}`), post("/bookings/b1/cancel", "").byAnother()),
		"cancelled by a field":    redo(book.gives(`{"id":4}`), post("/cancel", `{"booking_id":4}`)),
		"a wrapped id":            redo(book.gives(`{"data":{"id":"b1"}}`), del("/bookings/b1")),
		"a named id":              redo(book.gives(`{"booking_id":4,"room_id":9}`), del("/bookings/4")),
		"an underscore":           redo(book.gives(`{"_id":"b1"}`), del("/bookings/b1")),
		"deleted elsewhere":       redo(comment.gives(`{"id":9}`), del("/issues/comments/9")),
		"deleted by its name":     redo(post("/buckets", `{"name":"logs"}`).creates(), del("/buckets/logs")),
		"deleted at its very URL": redo(post("/posts/7/likes", "").creates(), del("/posts/7/likes")),
		"a tool":                  redo(event, deleteEvent),
		"an idempotent tool":      redo(event, annotated),
		"a message": redo(post(slack+"postMessage", `{"channel":"C1","text":"the build is green again"}`).gives(`{"ok":true,"ts":"17.000100"}`),
			post(slack+"delete", `{"channel":"C1","ts":"17.000100"}`)),

		"a refused undo":         stands(book.gives(`{"id":"b1"}`), post("/bookings/b1/cancel", "").answers(409)),
		"a refund":               stands(pay.gives(`{"id":"p1"}`), post("/payments/p1/refund", "")),
		"another thing's number": stands(pay.gives(`{"id":1}`), del("/comments/1")),
		"a part of it":           stands(pay.gives(`{"id":"p1"}`), del("/payments/p1/notes/3")),
		"a part of it, by name":  stands(tool("place_order", `{"sku":1}`).gives(`{"order_id":"o1"}`), tool("remove_coupon", `{"order_id":"o1"}`)),
		"an id of its request":   stands(post("/payments", `{"order_id":"o1"}`).gives(`{"order_id":"o1"}`), post("/orders/o1/cancel", "")),
		"where it redirected to": stands(redirected, del("/carts/7")),
	})
}

func TestAChangeIsReplayedOnlyToItsOwnSession(t *testing.T) {
	create := func(names string) step { return tool("create_entities", `{"entities":`+names+`}`).gives(names) }
	remove := tool("delete_entities", `{"entityNames":["B"]}`)
	remove.annotations = `{"idempotentHint":true}`
	add, read := tool("add_item", `{"item":"stamps"}`), tool("read_graph", `{}`)
	mail := tool("send_email", `{"to":"kim","subject":"Hello"}`)
	feat, main := tool("git_checkout", `{"branch":"feat"}`), tool("git_checkout", `{"branch":"main"}`)
	playAll(t, map[string][]step{
		"at once":                {add, add.replayed(), read, add.replayed(), add.byAnother(), add.replayed()},
		"after a delete":         {create(`["B","C"]`), remove, create(`["B","C"]`)},
		"in two sessions":        {add.with("Mcp-Session-Id: 1"), add.with("Mcp-Session-Id: 2")},
		"a lost reply":           {add.with("Mcp-Session-Id: 1").unheard(), add.with("Mcp-Session-Id: 2").replayed()},
		"an effect, in two":      {mail.with("Mcp-Session-Id: 1"), mail.with("Mcp-Session-Id: 2").byAnother().replayed()},
		"a checkout":             {feat, main, feat},
		"over plain HTTP":        each(post("/cart/add", `{"item":7}`)),
		"one that makes a thing": once(tool("create_widget", `{"n":1}`).gives("Created the widget, with ID: 12")),
	})
}

func TestAShortMessageMayBeSaidAgain(t *testing.T) {
	say := func(text string) step { return post("/messages", `{"to":"kim","text":"`+text+`"}`).creates() }
	yes, total := say("yes"), say("what is the total?")
	pay := func(amount string) step { return post("/payments", `{"text":"rent","amount":`+amount+`}`) }
	restarted := func(s step) step { return s.byAnother().replayed() }
	playAll(t, map[string][]step{
		"at once":           {yes, yes.replayed()},
		"a longer one":      {total, yes, total.replayed()},
		"a payment":         {pay("7"), pay("8"), pay("7").replayed()},
		"a restart":         {yes, total, yes, yes.replayed(), restarted(yes), restarted(total), restarted(yes)},
		"a restart halfway": {yes, total, restarted(yes), restarted(total), yes.byAnother(), yes.replayed()},
	})
}

func TestFailedWorkMayBeAskedForAgain(t *testing.T) {
	ask := func(id int, state string) step {
		body := `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"messageId":"m%d","role":"ROLE_USER","parts":[{"text":"find a flight to Oslo in May"}]}}}`
		return post("/a2a", fmt.Sprintf(body, id)).with("A2A-Version: 1.0", "Semel-Task: trip").
			gives(`{"jsonrpc":"2.0","id":1,"result":{"task":{"id":"NEW","contextId":"c","status":{"state":"TASK_STATE_` + state + `"}}}}`)
	}
	playAll(t, map[string][]step{"A2A": {ask(1, "FAILED"), ask(2, "COMPLETED"), ask(3, "").byAnother().replayed()}})
}

func TestATurnInAServersConversationExecutes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	policy := w.Write("llm.yaml", "routes: [{match: {protocol: llm}}]")
	w.agents[0] = w.Sidecar("--policy", policy)
	turn := post("/v1/responses", `{"model":"m","input":"continue","conversation":"conv_1"}`)
	pinned := post("/v1/responses", `{"model":"m","input":"continue","previous_response_id":"resp_1"}`)
	w.scene().play(t, turn, turn, turn.unheard(), turn.replayed(), pinned, pinned.replayed())
}
