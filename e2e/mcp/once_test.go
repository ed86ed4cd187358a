package mcp_test

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

type open = func(http.HandlerFunc) *stage

func TestEqualCallsExecuteOnce(t *testing.T) {
	eachDialect(t, dialects, func(t *testing.T, d dialect, open open) {
		gate := harness.NewGate(t)
		s := open(gate.Created)
		one, other := s.connect(d, nil), s.connect(d, nil)

		first := begin(t.Context(), one, "create_payment", arguments{"amount": 7})
		s.effects.WaitFor(1)
		sameSession := begin(t.Context(), one, "create_payment", arguments{"amount": 7})
		otherSession := begin(t.Context(), other, "create_payment", arguments{"amount": 7})
		if _, err := one.ListTools(t.Context(), nil); err != nil {
			t.Fatalf("a waiting duplicate holds up its session: %v", err)
		}
		gate.Open()

		(<-first).want(t, "executed", `{"id":1}`)
		(<-sameSession).want(t, "replayed", `{"id":1}`)
		(<-otherSession).want(t, "replayed", `{"id":1}`)
		call(t.Context(), other, "create_payment", arguments{"amount": 8}).want(t, "executed", `{"id":2}`)
		s.effects.WantCount(2)
	})
}

func TestClientsInDifferentRevisionsRaceOneCall(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	s := newStage(t, site, site.Sidecar(), nil)
	var clients []*mcp.ClientSession
	for i, d := range dialects[:4] {
		if i == 2 {
			s.sidecar = site.Sidecar()
		}
		clients = append(clients, s.connect(d, nil))
	}
	var racing []<-chan outcome
	for _, client := range clients {
		racing = append(racing, begin(t.Context(), client, "create_payment", arguments{"amount": 7}))
	}
	marks := map[string]int{}
	for _, done := range racing {
		o := <-done
		if o.err != nil {
			t.Fatal(o.err)
		}
		marks[o.want(t, o.mark(), `{"id":1}`).mark()]++
	}
	if marks["executed"] != 1 || marks["replayed"] != 3 {
		t.Errorf("the marks are %v", marks)
	}
	s.effects.WantCount(1)
}

func TestACancelledCallRunsOnAndAnswersItsRetry(t *testing.T) {
	eachDialect(t, []dialect{streamable, modern, legacy, stdio}, func(t *testing.T, d dialect, open open) {
		gate := harness.NewGate(t)
		s := open(gate.Created)
		impatient := s.connect(d, nil)
		ctx, giveUp := context.WithCancel(t.Context())
		first := begin(ctx, impatient, "create_payment", arguments{"amount": 7})
		s.effects.WaitFor(1)
		giveUp()
		<-first
		closed := make(chan error, 1)
		go func() { closed <- impatient.Close() }()
		if d != stdio { // where the process stays for the call
			<-closed
		}

		retry := begin(t.Context(), s.connect(d, nil), "create_payment", arguments{"amount": 7})
		gate.Open()
		(<-retry).want(t, "replayed", `{"id":1}`)
		s.effects.WantCount(1)
		if s.sent("notifications/cancelled") > 0 {
			t.Error("the cancellation reached the server")
		}
	})
}

func TestCancellingAnUnguardedCallReachesTheServer(t *testing.T) {
	eachDialect(t, []dialect{streamable, legacy, stdio}, func(t *testing.T, d dialect, open open) {
		stopped := make(chan struct{})
		s := open(func(_ http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			close(stopped)
		})
		ctx, giveUp := context.WithCancel(t.Context())
		begin(ctx, s.connect(d, nil), "list_orders", nil)
		s.effects.WaitFor(1)
		giveUp()
		select {
		case <-stopped:
		case <-time.After(patience):
			t.Error("the tool ran on")
		}
	})
}

func TestWantedRepeatsAllReachTheServer(t *testing.T) {
	eachDialect(t, []dialect{streamable, modern, legacy, stdio}, func(t *testing.T, d dialect, open open) {
		s := open(nil)
		session := s.connect(d, nil)
		tools := strings.Fields(`list_orders create_order list_orders  stop_machine start_machine stop_machine
			edit_file run_tests edit_file run_tests  send_preview send_preview`)
		for _, tool := range tools {
			if o := call(t.Context(), session, tool, nil); o.err != nil || o.mark() == "replayed" {
				t.Fatalf("%s: %+v, %v", tool, o.CallToolResult, o.err)
			}
		}
		s.effects.WantCount(len(tools))
	})
}

func TestAToolsOwnErrorLetsTheNextCallExecute(t *testing.T) {
	eachDialect(t, []dialect{streamable}, func(t *testing.T, d dialect, open open) {
		s := open(func(w http.ResponseWriter, r *http.Request) {
			if harness.Number(r) == 1 {
				w.WriteHeader(http.StatusPaymentRequired)
				return
			}
			harness.Created(w, r)
		})
		session := s.connect(d, nil)
		call(t.Context(), session, "create_payment", arguments{"amount": 7}).want(t, "executed", "402")
		call(t.Context(), session, "create_payment", arguments{"amount": 7}).want(t, "executed", `{"id":2}`)
	})
}

func TestListingOrNotChangesNothing(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	s := newStage(t, site, site.Sidecar(), nil)
	lists := s.connect(streamable, nil)
	if _, err := lists.ListTools(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	call(t.Context(), lists, "create_payment", arguments{"amount": 7, "currency": "usd"}).want(t, "executed", `{"id":1}`)
	if n := s.sent("tools/list"); n != 1 {
		t.Errorf("%d listings, although the client's own would have done", n)
	}

	s.sidecar = site.Sidecar()
	neverLists := s.connect(modern, nil)
	call(t.Context(), neverLists, "create_payment", arguments{"amount": 7, "currency": "usd"}).want(t, "replayed", `{"id":1}`)
	call(t.Context(), neverLists, "create_payment", arguments{"amount": 7}).want(t, "replayed", `{"id":1}`)
	call(t.Context(), neverLists, "create_payment", arguments{"amount": 7, "currency": "eur"}).want(t, "executed", `{"id":2}`)
	call(t.Context(), neverLists, "send_preview", nil).want(t, "", `{"id":3}`)
	if n := s.sent("tools/list"); n != 2 {
		t.Errorf("%d listings, want one from each sidecar", n)
	}
}

func TestCallsSpelledAlikeMeetWhenOneSidecarCannotList(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	server := newScript(site, (*exchange).done)
	pay := func(sidecar *harness.Sidecar, amount, mark string) {
		t.Helper()
		sidecar.Post(server.URL, toolCall("1", "pay", `{"currency":"usd","amount":`+amount+`}`), acceptBoth).Want(t, http.StatusOK, mark)
	}
	knowing, ignorant := site.Sidecar(), site.Sidecar()
	server.tools.Store(new(`[{"name":"pay","inputSchema":{"properties":{"currency":{"default":"usd"}}}}]`))
	pay(knowing, "1", "executed")
	knowing.Post(server.URL, toolCall("1", "pay", `{"amount":1}`), acceptBoth).Want(t, http.StatusOK, "replayed")

	server.tools.Store(nil)
	pay(ignorant, "1", "replayed")
	pay(ignorant, "2", "executed")
	pay(knowing, "2", "replayed")
	server.wantCalls(t, 2)
}

func TestTheKeyAndTheTaskGoUpstreamButNotAsArguments(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	s := newStage(t, site, site.Sidecar("--task", "trip 1"), nil)
	session := s.connect(modern, nil)
	if _, err := session.ListTools(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	call(t.Context(), session, "create_payment", arguments{"amount": 7, "region": "zürich"}).want(t, "executed", `{"id":1}`)

	requests := s.server.Requests()
	header := requests[len(requests)-1].Header
	target, _ := url.Parse(s.effects.Requests()[0].Target)
	key, meta := header.Get("Idempotency-Key"), target.Query().Get("meta")
	if !regexp.MustCompile(`^[0-9a-f]{32}$`).MatchString(key) || !strings.Contains(meta, `"dev.semel/idempotency-key":"`+key) {
		t.Errorf("the key is %q, and _meta %s", key, meta)
	}
	if want := "semel.task=trip%201"; header.Get("Baggage") != want || !strings.Contains(meta, want) {
		t.Errorf("the baggage is %q, and _meta %s", header.Get("Baggage"), meta)
	}
	if got := target.Query().Get("arguments"); got != `{"amount":7,"region":"zürich"}` {
		t.Errorf("the arguments are %s", got)
	}
}

func TestARefusalLeavesTheClientAlive(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Policy(`
routes:
  - match: {protocol: mcp, name: create_order}
    same_by: {order: $.body.order}`)
	s := newStage(t, site, site.Sidecar(), nil)
	for i, d := range []dialect{streamable, modern, legacy, stdio} {
		session := s.connect(d, nil)
		call(t.Context(), session, "create_order", nil).want(t, "field_missing", "$.body.order")
		call(t.Context(), session, "create_order", arguments{"order": i}).want(t, "executed", "id")
	}
	s.effects.WantCount(4)
}
