package mcp_test

import (
	"bufio"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestOnTheWire(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	site.Policy(`
limits: {parse: 64KiB}
routes:
  - {name: declared, match: {path: /declared}}
  - {name: keyed, match: {protocol: mcp, name: pay_keyed}, upstream_key: {ttl: 1h}}`)
	sidecar := site.Sidecar()
	for name, test := range map[string]func(*testing.T, *harness.Site, *harness.Sidecar){
		"a replay has nothing of the first caller's":  replayIsTheCallersOwn,
		"a cancellation counts as hanging up":         cancellationIsHangingUp,
		"a caller resumes its stream":                 callerResumes,
		"a batch is guarded member by member":         batches,
		"errors are told apart":                       errorsAreToldApart,
		"a broken stream is sent again under its key": resendUnderKey,
		"a duplicate sends an unknown call again":     duplicateResends,
		"a duplicate that waits can be cancelled":     waiterIsCancelled,
		"a changed list of tools is read again":       listChanges,
		"bad messages":                                badMessages,
		"large messages":                              largeMessages,
		"compressed replies":                          compressedReplies,
		"a task's handle is no result":                taskHandles,
		"a task of the extension":                     extensionTasks,
	} {
		t.Run(name, func(t *testing.T) { test(t, site, sidecar) })
	}
}

func replayIsTheCallersOwn(t *testing.T, site *harness.Site, sidecar *harness.Sidecar) {
	server := newScript(site, func(e *exchange) {
		e.w.Header().Set("Mcp-Session-Id", "first-session")
		e.event("first-event-1", `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"first-token","progress":1}}`)
		e.event("first-event-2", response(string(e.ID), `{"content":[{"type":"resource_link","uri":"r:1","name":"r"}],"structuredContent":{"n":9007199254740993}}`))
	})
	first := sidecar.Post(server.URL, request("7", "tools/call", `{"name":"pay","_meta":{"progressToken":"first-token"}}`), session("first-session")...)
	holds(t, first.Want(t, http.StatusOK, "executed").Body, "first-token", "id: first-event-2", `"id":7`, `"dev.semel/call":"`+first.Call())

	old := sidecar.Post(server.URL, toolCall("9007199254740995", "pay", "{}"), acceptBoth).Want(t, http.StatusOK, "replayed")
	holds(t, fmt.Sprint(old.Header)+old.Body, "!first-", "!resultType", `"id":9007199254740995`, `"n":9007199254740993`, `"type":"text"`)

	params := `{"name":"pay","_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}`
	stateless := sidecar.Post(server.URL, request(`"a"`, "tools/call", params), acceptBoth, "Mcp-Protocol-Version: 2026-07-28", "Mcp-Method: tools/call", "Mcp-Name: pay")
	holds(t, stateless.Body, `"id":"a"`, `"resultType":"complete"`, `"type":"resource_link"`, `"dev.semel/outcome":"replayed"`)

	sidecar.Post(server.URL, toolCall("1", "pay", "{}"), acceptBoth, "Authorization: Bearer other").Want(t, http.StatusOK, "executed")
	server.wantCalls(t, 2)
}

// An inflight call is kept for a retry only if its caller did not get the result.
func cancellationIsHangingUp(t *testing.T, site *harness.Site, sidecar *harness.Sidecar) {
	gate := harness.NewGate(t)
	server := newScript(site, func(e *exchange) { gate.Wait(); e.done() })
	first := sidecar.Go(server.URL, toolCall("7", "toggle_light", "{}"), session("a")...)
	server.WaitFor(2)
	sidecar.Post(server.URL, cancellation("7"), session("a")...).Want(t, http.StatusAccepted, "")
	gate.Open()
	<-first
	holds(t, sidecar.Post(server.URL, toolCall("8", "toggle_light", "{}"), session("b")...).Body, `"id":8`, "done 1", "replayed")
	holds(t, sidecar.Post(server.URL, toolCall("9", "toggle_light", "{}"), session("b")...).Body, "done 2")
	holds(t, fmt.Sprint(server.Requests()), "!cancelled")
}

func waiterIsCancelled(t *testing.T, site *harness.Site, sidecar *harness.Sidecar) {
	gate := harness.NewGate(t)
	server := newScript(site, func(e *exchange) {
		if e.n > 0 {
			gate.Wait()
		}
		e.done()
	})
	first := sidecar.Go(server.URL, toolCall("1", "pay", "{}"), session("a")...)
	server.WaitFor(2)
	waiter := sidecar.Go(server.URL, toolCall("1", "pay", "{}"), session("b")...)
	harness.Eventually(t, "the duplicate to be let go", func() bool {
		sidecar.Post(server.URL, cancellation("1"), session("b")...)
		return len(waiter) > 0
	})
	holds(t, (<-waiter).Body, `"id":1,"error"`, "cancelled")
	gate.Open()
	holds(t, (<-first).Body, "done 1")
}

func listChanges(t *testing.T, site *harness.Site, sidecar *harness.Sidecar) {
	server := newScript(site, func(e *exchange) {
		e.event("", `{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
		e.event("", response(string(e.ID), text("done")))
	})
	for _, c := range []struct{ readOnly, mark string }{{"true", ""}, {"false", "executed"}, {"true", ""}} {
		server.tools.Store(new(`[{"name":"send","annotations":{"readOnlyHint":` + c.readOnly + `}}]`))
		sidecar.Post(server.URL, toolCall("1", "send", "{}"), session("a")...).Want(t, http.StatusOK, c.mark)
	}
}

func callerResumes(t *testing.T, site *harness.Site, sidecar *harness.Sidecar) {
	gate := harness.NewGate(t)
	server := newScript(site, func(e *exchange) {
		if e.r.Header.Get("Last-Event-Id") == "" {
			e.event("e1", "")
			return
		}
		gate.Wait()
		e.event("e2", response("7", text("paid")))
	})
	open := func(method, body string) *http.Response {
		request, _ := http.NewRequestWithContext(t.Context(), method, server.URL, strings.NewReader(body))
		request.Header = http.Header{"Mcp-Session-Id": {"a"}, "Accept": {"application/json, text/event-stream"}}
		if method == http.MethodGet {
			request.Header.Set("Last-Event-Id", "e1")
		}
		response, err := sidecar.Client().Do(request)
		if err != nil {
			t.Fatal(err)
		}
		return response
	}
	first := open(http.MethodPost, toolCall("7", "pay", "{}"))
	line, _ := bufio.NewReader(first.Body).ReadString('\n')
	holds(t, line, "id: e1")
	_ = first.Body.Close()

	resumed := open(http.MethodGet, "")
	gate.Open()
	rest, _ := io.ReadAll(resumed.Body)
	holds(t, string(rest), "id: e2", "paid", "executed", "!id: e1")
	holds(t, sidecar.Post(server.URL, toolCall("8", "pay", "{}"), session("a")...).Body, "paid", "replayed")
	server.WantCount(3) // the listing, the call, and one resumption
}

func batches(t *testing.T, site *harness.Site, sidecar *harness.Sidecar) {
	server := newScript(site, func(e *exchange) {
		switch {
		case e.r.Header.Get("Mcp-Session-Id") == "expired":
			e.w.WriteHeader(http.StatusNotFound)
		case e.Params.Name == "pay_slowly":
			e.event("", `{"jsonrpc":"2.0","method":"notifications/progress","params":{}}`)
			e.event("", response(string(e.ID), text("slow")))
		default:
			e.done()
		}
	})
	batch := func(members ...string) string { return "[" + strings.Join(members, ",") + "]" }
	reply := sidecar.Post(server.URL, batch(toolCall("1", "pay", `{"n":1}`), toolCall(`"2"`, "pay", `{"n":1.0}`),
		request("3", "ping", "{}"), `{"jsonrpc":"2.0","method":"notifications/initialized"}`), acceptBoth)
	var responses []json.RawMessage
	if err := json.Unmarshal([]byte(reply.Body), &responses); err != nil || len(responses) != 3 {
		t.Fatalf("%v in %+v", err, reply)
	}
	holds(t, reply.Body, `"id":1`, `"id":"2"`, `"id":3`, "executed", "replayed")
	server.wantCalls(t, 1)

	streamed := sidecar.Post(server.URL, batch(toolCall("4", "pay", `{"n":1}`), toolCall("5", "pay_slowly", "{}")), acceptBoth)
	holds(t, streamed.Header.Get("Content-Type")+streamed.Body, "text/event-stream", "notifications/progress", `"id":4`, "done 1", "slow")

	sidecar.Post(server.URL, batch(toolCall("6", "pay", `{"n":2}`), request("7", "ping", "{}")), session("expired")...).Want(t, http.StatusNotFound, "")
}

func errorsAreToldApart(t *testing.T, site *harness.Site, sidecar *harness.Sidecar) {
	failure := func(code int) func(*exchange) {
		return func(e *exchange) {
			e.w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(e.w, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":"no"}}`, e.ID, code)
		}
	}
	for name, c := range map[string]struct {
		fail        func(*exchange)
		status      int
		first, next string
	}{
		"invalid parameters": {failure(-32602), 200, "-32602", "done 2"},
		"expired session":    {func(e *exchange) { e.w.WriteHeader(http.StatusNotFound) }, 404, "", "done 2"},
		"internal error":     {failure(-32603), 200, "-32603", "outcome_unknown"},
		"no response":        {func(e *exchange) { e.w.WriteHeader(http.StatusAccepted) }, 202, "", "outcome_unknown"},
		"stream ends early":  {func(e *exchange) { e.event("", "") }, 200, "outcome_unknown", "outcome_unknown"},
		"connection drops":   {func(*exchange) { panic(http.ErrAbortHandler) }, 200, "outcome_unknown", "outcome_unknown"},
	} {
		t.Run(name, func(t *testing.T) {
			server := newScript(site, func(e *exchange) {
				if e.n == 1 {
					c.fail(e)
				} else {
					e.done()
				}
			})
			first := sidecar.Post(server.URL, toolCall("1", "pay", "{}"), session("a")...)
			holds(t, fmt.Sprint("HTTP ", first.Status, first.Err, first.Body), fmt.Sprint("HTTP ", c.status, " <nil>"), c.first)
			holds(t, sidecar.Post(server.URL, toolCall("2", "pay", "{}"), session("a")...).Body, `"id":2`, c.next)
		})
	}
}

func resendUnderKey(t *testing.T, site *harness.Site, sidecar *harness.Sidecar) {
	server := newScript(site, func(e *exchange) {
		if e.n == 1 {
			e.event("", "")
		} else {
			e.done()
		}
	})
	reply := sidecar.Post(server.URL, toolCall("1", "pay_keyed", "{}"), session("a")...)
	holds(t, reply.Body, `data: {"jsonrpc":"2.0","id":1`, "done 2")
	if sent := server.Requests(); sent[1].Body != sent[2].Body || !strings.Contains(sent[2].Body, sent[1].Header.Get("Idempotency-Key")) {
		t.Errorf("the two sends are %+v", sent[1:])
	}
}

func duplicateResends(t *testing.T, site *harness.Site, sidecar *harness.Sidecar) {
	server := newScript(site, func(e *exchange) {
		switch {
		case e.n == 1:
			panic(http.ErrAbortHandler)
		case e.r.Header.Get("Mcp-Session-Id") == "ended":
			e.w.WriteHeader(http.StatusNotFound)
		default:
			e.done()
		}
	})
	pay := func(id, token string) string {
		return request(id, "tools/call", `{"name":"pay_keyed","_meta":{"progressToken":"`+token+`"}}`)
	}
	holds(t, sidecar.Post(server.URL, pay("1", "first"), session("ended")...).Body, "outcome_unknown")
	holds(t, sidecar.Post(server.URL, pay("2", "second"), session("new")...).Body, `"id":2`, "done 3")
	sent := server.Requests()
	last := sent[len(sent)-1]
	holds(t, last.Body+last.Header.Get("Idempotency-Key"), `"id":2`, "second", "!first", sent[1].Header.Get("Idempotency-Key"))
}

func badMessages(t *testing.T, site *harness.Site, sidecar *harness.Sidecar) {
	server := newScript(site, func(e *exchange) { e.w.WriteHeader(http.StatusTeapot) })
	for _, bad := range []string{`{"jsonrpc":"2.0","id":5,"method":`, request("5", "tools/call", `{"name":7}`)} {
		for range 2 {
			sidecar.Post(server.URL, bad, session("a")...).Want(t, http.StatusTeapot, "")
			if sent := server.Requests(); sent[len(sent)-1].Body != bad {
				t.Errorf("%s arrived as %s", bad, sent[len(sent)-1].Body)
			}
		}
		holds(t, sidecar.Post(server.URL+"/declared", bad, session("a")...).Want(t, http.StatusOK, "refused").Body, `"code":-32600`)
	}
	holds(t, sidecar.Post(server.URL+"/declared", request("5", "tools/call", "{}"), session("a")...).Body, `"id":5`, "names no tool")
}

func largeMessages(t *testing.T, site *harness.Site, sidecar *harness.Sidecar) {
	large := strings.Repeat("x", 100<<10)
	server := newScript(site, func(e *exchange) {
		switch e.Params.Name {
		case "send_json":
			e.result(text(large))
		case "send_stream":
			e.event("", response(string(e.ID), text(large)))
		default:
			e.done()
		}
	})
	for id, c := range []struct{ content, want string }{{large, "done 1"}, {large, "done 1"}, {large + "y", "done 2"}} {
		reply := sidecar.Post(server.URL, toolCall(fmt.Sprint(id), "upload_file", `{"content":"`+c.content+`"}`), session("a")...)
		holds(t, reply.Body, fmt.Sprint(`"id":`, id), c.want)
	}
	for _, tool := range []string{"send_json", "send_stream"} {
		holds(t, sidecar.Post(server.URL, toolCall("1", tool, "{}"), session("a")...).Body, response("1", text(large)))
		holds(t, sidecar.Post(server.URL, toolCall("2", tool, "{}"), session("a")...).Body, "already_done")
	}
	server.wantCalls(t, 4)
	holds(t, fmt.Sprint(server.Requests()[1].Header), "!Semel")
}

func compressedReplies(t *testing.T, site *harness.Site, sidecar *harness.Sidecar) {
	for label, format := range map[string]string{"application/json": "%s", "text/event-stream": "data: %s\r\n\r\n"} {
		server := newScript(site, func(e *exchange) {
			e.w.Header().Set("Content-Type", label)
			e.w.Header().Set("Content-Encoding", "gzip")
			body := gzip.NewWriter(e.w)
			fmt.Fprintf(body, format, response(string(e.ID), text("paid")))
			_ = body.Close()
		})
		for _, mark := range []string{"executed", "replayed"} {
			reply := sidecar.Post(server.URL, toolCall("1", "pay", "{}"), acceptBoth, "Accept-Encoding: gzip")
			holds(t, fmt.Sprint(reply.Header)+reply.Body, "paid", mark, "!gzip")
		}
	}
}
