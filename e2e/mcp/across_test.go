package mcp_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

const refunds = `
routes:
  - name: refund-rest
    match: {method: POST, path: "/orders/{order}/refunds"}
    operation: refund
    share: billing
    same_by: {order: $.path.order, amount: $.body.amount}
  - name: refund-mcp
    match: {protocol: mcp, name: refund_order}
    operation: refund
    share: billing
    same_by: {order: $.body.order_id, amount: $.body.amount}
  - name: pay-rest
    match: {method: POST, path: /payments}
    operation: pay
    share: billing
    same_by: {amount: $.body.amount}
  - name: pay-mcp
    match: {protocol: mcp, name: create_payment}
    operation: pay
    share: billing
    same_by: {amount: $.body.amount}`

func TestReplayAcrossProtocols(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Policy(refunds)
	s := newStage(t, site, site.Sidecar(), nil)
	rest := site.Sidecar()

	rest.Post(s.effects.URL+"/orders/41/refunds", `{"amount":5}`, "Authorization: Bearer rest").Want(t, http.StatusCreated, "executed")
	for _, d := range []dialect{streamable, modern, legacy, stdio} {
		o := call(t.Context(), s.connect(d, nil), "refund_order", arguments{"order_id": 41, "amount": 5}).want(t, "replayed", `{"id":1}`)
		if diff := cmp.Diff(arguments{"id": 1.0}, o.StructuredContent); diff != "" {
			t.Errorf("%v: %s", d, diff)
		}
	}

	session := s.connect(modern, nil)
	call(t.Context(), session, "refund_order", arguments{"order_id": 42, "amount": 5}).want(t, "executed", `{"id":2}`)
	if reply := rest.Post(s.effects.URL+"/orders/42/refunds", `{"amount":5}`).Want(t, http.StatusOK, "replayed"); reply.Body != `{"id":2}` {
		t.Errorf("the REST caller got %s", reply.Body)
	}
	s.effects.WantCount(2)

	t.Run("only where the output schema admits the result", func(t *testing.T) {
		rest.Post(s.effects.URL+"/payments", `{"amount":1}`).Want(t, http.StatusCreated, "executed")
		call(t.Context(), session, "create_payment", arguments{"amount": 1}).want(t, "replayed", `{"id":3}`)

		other := site.Upstream(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(`{"charge":"ch_1"}`)) })
		rest.Post(other.URL+"/payments", `{"amount":2}`).Want(t, http.StatusOK, "executed")
		call(t.Context(), session, "create_payment", arguments{"amount": 2}).want(t, "already_done", "ch_1")
		s.effects.WantCount(3)
	})
}

func TestEnvelope(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Policy(strings.ReplaceAll(refunds, "share: billing", "share: billing\n    result: envelope"))
	s := newStage(t, site, site.Sidecar(), nil)
	session := s.connect(modern, nil)

	const envelope = `{"ok":true,"status":200,"data":{"id":1}}`
	for _, mark := range []string{"executed", "replayed"} {
		o := call(t.Context(), session, "refund_order", arguments{"order_id": 1, "amount": 5}).want(t, mark, envelope)
		if diff := cmp.Diff(arguments{"ok": true, "status": 200.0, "data": arguments{"id": 1.0}}, o.StructuredContent); diff != "" {
			t.Errorf("%s: %s", mark, diff)
		}
	}
	if reply := s.sidecar.Post(s.effects.URL+"/orders/1/refunds", `{"amount":5}`); reply.Body != envelope {
		t.Errorf("the REST caller got %s", reply.Body)
	}

	for _, mark := range []string{"executed", "replayed"} {
		o := call(t.Context(), session, "create_payment", arguments{"amount": 5}).want(t, mark, `{"ok":true,"status":200,"data":{"id":2}}`)
		if diff := cmp.Diff(arguments{"id": 2.0}, o.StructuredContent); diff != "" {
			t.Errorf("a tool with an output schema, %s: %s", mark, diff)
		}
	}
}
