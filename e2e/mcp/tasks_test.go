package mcp_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func statusOf(site *harness.Site, call string) string {
	var record harness.Call
	site.JSON(&record, "calls", "show", call)
	return record.Status
}

func taskHandles(t *testing.T, site *harness.Site, sidecar *harness.Sidecar) {
	server := newScript(site, func(e *exchange) {
		switch e.Method {
		case "tools/call":
			e.result(`{"task":{"taskId":"first-task","status":"working"}}`)
		case "tasks/get":
			e.result(`{"taskId":"first-task","status":"completed"}`)
		default:
			e.event("", response(string(e.ID), `{"content":[{"type":"text","text":"paid"}],`+
				`"_meta":{"io.modelcontextprotocol/related-task":{"taskId":"first-task"}}}`))
		}
	})
	asTask := request("1", "tools/call", `{"name":"pay","task":{"ttl":60000}}`)
	first := sidecar.Post(server.URL, asTask, session("a")...)
	holds(t, first.Body, "first-task")
	duplicate := sidecar.Go(server.URL, toolCall("1", "pay", "{}"), session("b")...)
	sidecar.Post(server.URL, request("2", "tasks/get", `{"taskId":"first-task"}`), session("a")...)
	holds(t, statusOf(site, first.Call()), "running")

	holds(t, sidecar.Post(server.URL, request("3", "tasks/result", `{"taskId":"first-task"}`), session("a")...).Body, "paid")
	holds(t, (<-duplicate).Body, "paid", "replayed", "!first-task")

	var handle struct {
		Result struct {
			Task struct{ TaskID, Status string }
		}
	}
	reply := sidecar.Post(server.URL, asTask, session("c")...)
	if err := json.Unmarshal([]byte(reply.Body), &handle); err != nil || handle.Result.Task.Status != "completed" {
		t.Fatalf("a duplicate that asks for a task got %s", reply.Body)
	}
	own := fmt.Sprintf(`{"taskId":%q}`, handle.Result.Task.TaskID)
	holds(t, sidecar.Post(server.URL, request("2", "tasks/get", own), session("c")...).Body, "completed", "!first-task")
	holds(t, sidecar.Post(server.URL, request("3", "tasks/result", own), session("c")...).Body, `"id":3`, "paid", "!first-task")
	server.wantCalls(t, 1)
}

func extensionTasks(t *testing.T, site *harness.Site, sidecar *harness.Sidecar) {
	ends := map[string]struct{ task, status string }{
		"pay_well":      {`"status":"completed","result":` + text("paid"), "succeeded"},
		"pay_badly":     {`"status":"completed","result":{"content":[],"isError":true}`, "failed"},
		"pay_and_crash": {`"status":"failed","error":{"code":-32603,"message":"no"}`, "unknown"},
		"pay_halfway":   {`"status":"cancelled"`, "unknown"},
	}
	server := newScript(site, func(e *exchange) {
		if e.Method == "tools/call" {
			e.result(fmt.Sprintf(`{"resultType":"task","taskId":%q,"status":"working"}`, e.Params.Name))
		} else {
			e.result(fmt.Sprintf(`{"resultType":"complete","taskId":%q,%s}`, e.Params.TaskID, ends[e.Params.TaskID].task))
		}
	})
	headers := []string{acceptBoth, "Mcp-Protocol-Version: 2026-07-28"}
	for tool, end := range ends {
		first := sidecar.Post(server.URL, toolCall("1", tool, "{}"), headers...)
		sidecar.Post(server.URL, request("2", "tasks/get", `{"taskId":"`+tool+`"}`), headers...)
		harness.Eventually(t, tool+" to be "+end.status, func() bool { return statusOf(site, first.Call()) == end.status })
	}
	holds(t, sidecar.Post(server.URL, toolCall("3", "pay_well", "{}"), headers...).Body, "paid", `"resultType":"complete"`)
	server.wantCalls(t, int64(len(ends)))
}
