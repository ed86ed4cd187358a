//go:build sdk

package sdk

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// a2aFormCount is two versions in two bindings, streamed and not.
const a2aFormCount = 8

// printedLists runs a driver that prints a JSON array of strings on each line.
func printedLists(t *testing.T, site *harness.Site, script, target string) (lists [][]string) {
	t.Helper()
	output := site.StartCommand(inSite(t, site, "node", script, target)).Wait()
	for line := range strings.Lines(output.Stdout) {
		var list []string
		if err := json.Unmarshal([]byte(line), &list); err != nil {
			t.Fatalf("%v in %+v", err, output)
		}
		lists = append(lists, list)
	}
	if output.Code != 0 || len(lists) == 0 {
		t.Fatalf("the driver failed: %+v", output)
	}
	return lists
}

func agentURL(t *testing.T, agent *harness.Process) string {
	t.Helper()
	harness.Eventually(t, "the agent to listen", func() bool { return agent.Exited() || strings.HasSuffix(agent.Stdout(), "\n") })
	if agent.Exited() {
		t.Fatal(agent.Log())
	}
	return strings.TrimSpace(agent.Stdout())
}

func TestA2AClientThatLosesAReplyGetsOneTask(t *testing.T) {
	site := harness.New(t)
	bank := site.Upstream(nil)
	agent := agentURL(t, site.StartCommand(inSite(t, site, "node", "clients/a2a_agent.mjs", bank.URL)))

	for i, outcomes := range printedLists(t, site, "clients/a2a_send.mjs", site.Sidecar("--upstream", agent).URL) {
		want := fmt.Sprintf(` TASK_STATE_COMPLETED {"id":%d}`, i+1)
		if len(outcomes) != a2aFormCount || len(slices.Compact(slices.Clone(outcomes))) != 1 || !strings.HasSuffix(outcomes[0], want) {
			t.Errorf("message %d: got %q", i+1, outcomes)
		}
	}
	bank.WantCount(a2aFormCount)

	site.Policy(`routes: [{name: strict, match: {protocol: a2a}, same_by: {order: $.body.metadata.order}}]`)
	for _, outcome := range printedLists(t, site, "clients/a2a_send.mjs", site.Sidecar("--upstream", agent).URL)[0] {
		if !strings.Contains(outcome, "field_missing: The call was not sent") {
			t.Errorf("a refusal came out as %q", outcome)
		}
	}
	bank.WantCount(a2aFormCount)
}

func TestA2ATaskReachesTheToolCallsOfAnUnchangedAgent(t *testing.T) {
	site := harness.New(t)
	bank, planner := site.Upstream(nil), site.Sidecar()
	site.Setenv("NODE_OPTIONS", "--require @opentelemetry/auto-instrumentations-node/register")
	site.Setenv("OTEL_NODE_ENABLED_INSTRUMENTATIONS", "http,undici")
	site.Setenv("OTEL_NODE_RESOURCE_DETECTORS", "none") // some would ask a cloud's metadata service
	site.Setenv("OTEL_TRACES_EXPORTER", "none")
	site.Setenv("OTEL_METRICS_EXPORTER", "none")
	site.Setenv("OTEL_LOGS_EXPORTER", "none")
	agent := agentURL(t, site.Start("run", "--", "node", "clients/a2a_agent.mjs", bank.URL+"/payments"))

	planner.Post(bank.URL+"/payments", `{"cents":5}`, "Semel-Task: trip-7").Want(t, http.StatusCreated, "executed")
	for i, task := range []string{"trip-7", "trip-8"} {
		reply := planner.Post(agent+"/a2a/message:send", `{"message":{"messageId":"m","role":"ROLE_USER","parts":[{"text":"{\"cents\":5}"}]}}`,
			"A2A-Version: 1.0", "Semel-Task: "+task).Want(t, http.StatusOK, "executed")
		if want := fmt.Sprintf(`"data":{"id":%d}`, i+1); !strings.Contains(reply.Body, want) {
			t.Errorf("%s: got %s, want %s", task, reply.Body, want)
		}
		bank.WantCount(i + 1)
	}
}
