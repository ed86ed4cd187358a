package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"go.opentelemetry.io/otel/propagation"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

func TestA2ADuplicatesGetTheFirstTask(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	one, two := site.Sidecar(), site.Sidecar()

	t.Run("in any form", func(t *testing.T) {
		agent := startA2A(site, completesAtOnce)
		for _, first := range a2aForms() {
			message := a2aMessage("pay")
			task := first.mustPay(t, first.client(t, one, agent), message)
			for _, second := range a2aForms() {
				if again := second.mustPay(t, second.client(t, two, agent), message); again.ID != task.ID || again.ContextID != task.ContextID {
					t.Errorf("%v after %v: got task %s, want %s", second, first, again.ID, task.ID)
				}
			}
		}
		agent.wantRuns(t, int32(len(a2aForms())))
	})

	t.Run("after a lost reply", func(t *testing.T) {
		for _, form := range a2aForms() {
			gate := harness.NewGate(t)
			agent, message := startA2A(site, completesAfter(gate)), a2aMessage("pay")
			ctx, hangUp := context.WithCancel(t.Context())
			client, lost := form.client(t, one, agent), make(chan error)
			go func() {
				_, err := form.send(ctx, client, message)
				lost <- err
			}()
			harness.Eventually(t, "the agent to start", func() bool { return agent.runs.Load() == 1 })
			hangUp()
			<-lost
			gate.Open()
			form.mustPay(t, form.client(t, two, agent), message)
			agent.wantRuns(t, 1)
		}
	})

	t.Run("and wait for it if they asked to", func(t *testing.T) {
		for _, form := range a2aForms() {
			gate := harness.NewGate(t)
			agent, message := startA2A(site, completesAfter(gate)), a2aMessage("pay")
			first := startA2ATask(t, a2aPlain.client(t, one, agent), message)
			go func() {
				for agent.Count() < 2 && t.Context().Err() == nil { // the second request asks how the task stands
					time.Sleep(time.Millisecond)
				}
				gate.Open()
			}()
			if again := form.mustPay(t, form.client(t, two, agent), message); again.ID != first.ID {
				t.Errorf("%v: got task %s, want %s", form, again.ID, first.ID)
			}
			agent.wantRuns(t, 1)
		}
	})
}

// startA2ATask sends a message without waiting for its task.
func startA2ATask(t *testing.T, client *a2aclient.Client, message *a2a.Message) *a2a.Task {
	t.Helper()
	result, err := client.SendMessage(t.Context(), &a2a.SendMessageRequest{Message: message, Config: &a2a.SendMessageConfig{ReturnImmediately: true}})
	task, ok := result.(*a2a.Task)
	if !ok {
		t.Fatalf("got %v, %v", result, err)
	}
	return task
}

func TestA2AFirstMessagesGoByContentInATask(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	agent := startA2A(site, completesAtOnce)
	client := a2aPlain.client(t, site.Sidecar("--task", "trip 7"), agent)

	first, rebuilt := a2aPlain.mustPay(t, client, a2aMessage("pay")), a2aMessage("pay")
	if again := a2aPlain.mustPay(t, client, rebuilt); again.ID != first.ID || again.History[0].ID != rebuilt.ID {
		t.Errorf("got task %s with message %s, want %s with %s", again.ID, again.History[0].ID, first.ID, rebuilt.ID)
	}
	agent.wantRuns(t, 1)
	for range 2 {
		yes := a2aMessage("yes")
		yes.ContextID = first.ContextID
		a2aPlain.mustPay(t, client, yes)
	}
	agent.wantRuns(t, 3)
}

func TestA2ARecordsFollowTheirTasks(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	sidecar := site.Sidecar()
	seen := map[string]bool{}
	wantRecord := func(status, text, failure string) {
		t.Helper()
		harness.Eventually(t, "the record to follow", func() bool {
			for _, call := range site.Calls() {
				if !seen[call.ID] && call.Status == status && call.Result.Text == text && call.Result.Error == failure {
					seen[call.ID] = true
					return true
				}
			}
			return false
		})
	}

	for _, form := range a2aForms() {
		gate := harness.NewGate(t)
		client := form.client(t, sidecar, startA2A(site, completesAfter(gate)))
		task := startA2ATask(t, client, a2aMessage("pay"))
		if form.streamed {
			for _, err := range client.SubscribeToTask(t.Context(), &a2a.SubscribeToTaskRequest{ID: task.ID}) {
				if gate.Open(); err != nil {
					t.Fatalf("%v: %v", form, err)
				}
			}
		} else {
			gate.Open()
			harness.Eventually(t, "the task to end", func() bool {
				now, err := client.GetTask(t.Context(), &a2a.GetTaskRequest{ID: task.ID})
				return err == nil && now.Status.State.Terminal()
			})
		}
		wantRecord("succeeded", "paid", "")
	}

	client := a2aPlain.client(t, sidecar, startA2A(site, func(ctx context.Context, _ *a2a.Message) a2a.TaskState {
		<-ctx.Done()
		return a2a.TaskStateCanceled
	}))
	if _, err := client.CancelTask(t.Context(), &a2a.CancelTaskRequest{ID: startA2ATask(t, client, a2aMessage("pay")).ID}); err != nil {
		t.Fatal(err)
	}
	wantRecord("succeeded", "", "task canceled")

	agent := startA2A(site, func(context.Context, *a2a.Message) a2a.TaskState { return a2a.TaskStateRejected })
	message := a2aMessage("pay")
	for _, form := range a2aForms()[:3] {
		if task, err := form.send(t.Context(), form.client(t, sidecar, agent), message); task.Status.State != a2a.TaskStateRejected {
			t.Fatalf("%v: got %+v, %v", form, task, err)
		}
		wantRecord("failed", "", "task rejected")
	}
	agent.wantRuns(t, 3)

	client = a2aPlain.client(t, sidecar, startA2A(site, func(_ context.Context, message *a2a.Message) a2a.TaskState {
		if message.Parts[0].Text() == "yes" {
			return a2a.TaskStateCompleted
		}
		return a2a.TaskStateInputRequired
	}))
	paused, err := a2aPlain.send(t.Context(), client, a2aMessage("pay"))
	if err != nil {
		t.Fatal(err)
	}
	a2aPlain.mustPay(t, client, a2a.NewMessageForTask(a2a.MessageRoleUser, paused, a2a.NewTextPart("yes")))
	for range 2 { // the first message's record, and the second's
		wantRecord("succeeded", "paid", "")
	}
}

func TestA2ADelegationCarriesTheTask(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	bank, receivers := site.Upstream(nil), site.Sidecar()
	agent := startA2A(site, func(ctx context.Context, _ *a2a.Message) a2a.TaskState {
		carried := propagation.MapCarrier{}
		propagation.Baggage{}.Inject(ctx, carried)
		receivers.Post(bank.URL+"/payments", `{"cents":5}`, "Baggage: "+carried["baggage"])
		return a2a.TaskStateCompleted
	})

	planner := site.Sidecar("--task", "trip 7")
	planner.Post(bank.URL+"/payments", `{"cents":5}`).Want(t, http.StatusCreated, "executed")
	a2aPlain.mustPay(t, a2aPlain.client(t, planner, agent), a2aMessage("see that it is paid"))
	bank.WantCount(1)
	a2aPlain.mustPay(t, a2aPlain.client(t, site.Sidecar("--task", "trip 8"), agent), a2aMessage("see that it is paid"))
	bank.WantCount(2)
}

func TestA2ACardsKeepClientsBehindTheSidecar(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	agent := startA2A(site, completesAtOnce)
	sidecar := site.Sidecar("--upstream", agent.URL)
	card, err := agentcard.DefaultResolver.Resolve(t.Context(), sidecar.URL)
	if err != nil {
		t.Fatal(err)
	}
	client, err := a2aclient.NewFromCard(t.Context(), card)
	if err != nil {
		t.Fatal(err)
	}
	message := a2aMessage("pay")
	a2aPlain.mustPay(t, client, message)
	a2aPlain.mustPay(t, client, message)
	agent.wantRuns(t, 1)

	if proxied := sidecar.Get(agent.URL + "/.well-known/agent-card.json"); !strings.Contains(proxied.Body, agent.URL) {
		t.Errorf("through a forward proxy the card became %s", proxied.Body)
	}
}

func TestA2ASignedCardIsLeftAloneWithAWarning(t *testing.T) {
	t.Parallel()
	const card = `{"url": "http://%s/a2a", "signatures": [{"protected": "e30", "signature": "c2ln"}]}`
	site := harness.New(t)
	agent := site.Upstream(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, card, r.Host) })
	sidecar := site.Sidecar("--upstream", agent.URL)
	if got := sidecar.Get(sidecar.URL + "/.well-known/agent-card.json"); got.Body != fmt.Sprintf(card, agent.Host) {
		t.Errorf("the card became %s", got.Body)
	}
	sidecar.WaitLog(`"level":"WARN","msg":"the agent card is signed`)
}

func TestA2AOnDeclaredRoutes(t *testing.T) {
	t.Parallel()
	site := harness.New(t)
	strict, wrapped, shared := startA2A(site, completesAtOnce), startA2A(site, completesAtOnce), startA2A(site, completesAtOnce)
	site.Policy(`routes:
  - {name: strict, match: {protocol: a2a, host: "` + strict.Host + `"}, same_by: {order: $.body.metadata.order}}
  - {name: wrapped, match: {protocol: a2a, host: "` + wrapped.Host + `"}, result: envelope}
  - {name: ask, match: {protocol: a2a}, operation: pay, same_by: {what: "$.body.parts[0].text"}}
  - {name: post, match: {path: /payments}, operation: pay, same_by: {what: $.body.what}}`)
	sidecar := site.Sidecar()

	t.Run("every client can read a refusal", func(t *testing.T) {
		for _, form := range a2aForms() {
			_, err := form.send(t.Context(), form.client(t, sidecar, strict), a2aMessage("pay"))
			if err == nil || !strings.HasPrefix(strings.TrimPrefix(err.Error(), "internal error: "), "field_missing: ") {
				t.Errorf("%v: got %v", form, err)
			}
		}
		reply := sidecar.Post(strict.URL, `{"jsonrpc":"2.0","id":7,"method":"message/send","params":{}}`)
		if !strings.Contains(reply.Body, `"id":7`) || !strings.Contains(reply.Body, "messageId") {
			t.Errorf("a malformed message got %s", reply.Body)
		}
		strict.WantCount(0)
	})
	t.Run("the envelope is a data part", func(t *testing.T) {
		for _, form := range a2aForms() {
			message := a2aMessage(fmt.Sprint(form))
			for range 2 {
				task, err := form.send(t.Context(), form.client(t, sidecar, wrapped), message)
				if err != nil || len(task.Artifacts) != 1 || fmt.Sprint(task.Artifacts[0].Parts[0].Data()) != "map[data:map[cents:5] ok:true status:200 text:paid]" {
					t.Fatalf("%v: got %+v, %v", form, task, err)
				}
			}
		}
	})
	t.Run("results cross protocols", func(t *testing.T) {
		bank, client := site.Upstream(nil), a2aPlain.client(t, sidecar, shared)
		a2aPlain.mustPay(t, client, a2aMessage("rent"))
		if got := sidecar.Post(bank.URL+"/payments", `{"what":"rent"}`).Want(t, http.StatusOK, "replayed"); got.Body != `{"cents":5}` {
			t.Errorf("the REST caller got %s", got.Body)
		}
		sidecar.Post(bank.URL+"/payments", `{"what":"water"}`).Want(t, http.StatusCreated, "executed")
		result, err := client.SendMessage(t.Context(), &a2a.SendMessageRequest{Message: a2aMessage("water")})
		if message, ok := result.(*a2a.Message); !ok || fmt.Sprint(message.Parts[0].Data()) != "map[id:1]" {
			t.Errorf("the A2A caller got %+v, %v", result, err)
		}
		bank.WantCount(1)
		shared.wantRuns(t, 1)
	})
}
