package e2e

import (
	"context"
	"iter"
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"go.opentelemetry.io/otel/propagation"

	"github.com/semel-proxy/semel/e2e/internal/harness"
)

// a2aAgent is the Go SDK's server, with both versions and bindings at one address.
type a2aAgent struct {
	*harness.Upstream
	runs atomic.Int32
}

// startA2A starts an agent whose work gives each task its final state.
func startA2A(site *harness.Site, work func(context.Context, *a2a.Message) a2a.TaskState) *a2aAgent {
	agent := &a2aAgent{}
	execute := func(ctx context.Context, run *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
		return func(yield func(a2a.Event, error) bool) {
			agent.runs.Add(1)
			if run.StoredTask == nil && !yield(a2a.NewSubmittedTask(run, run.Message), nil) {
				return
			}
			state := work(ctx, run.Message)
			if state != a2a.TaskStateCompleted || yield(a2a.NewArtifactEvent(run, a2a.NewTextPart("paid"), a2a.NewDataPart(map[string]any{"cents": 5})), nil) {
				yield(a2a.NewStatusUpdateEvent(run, state, nil), nil)
			}
		}
	}
	handler := a2asrv.NewHandler(a2asrv.AgentExecutorFunc(execute), a2asrv.WithLogger(slog.New(slog.DiscardHandler)))
	routes := http.NewServeMux()
	routes.Handle("/", a2asrv.NewRESTHandler(handler))
	routes.Handle("/v1/", a2av0.NewRESTHandler(handler))
	routes.HandleFunc("/{$}", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("A2A-Version") == "1.0" {
			a2asrv.NewJSONRPCHandler(handler).ServeHTTP(w, r)
		} else {
			a2av0.NewJSONRPCHandler(handler).ServeHTTP(w, r)
		}
	})
	routes.HandleFunc(a2asrv.WellKnownAgentCardPath, func(w http.ResponseWriter, r *http.Request) {
		own := a2a.NewAgentInterface("http://"+r.Host, a2a.TransportProtocolJSONRPC)
		a2asrv.NewStaticAgentCardHandler(&a2a.AgentCard{Name: "payer", SupportedInterfaces: []*a2a.AgentInterface{own}}).ServeHTTP(w, r)
	})
	agent.Upstream = site.Upstream(func(w http.ResponseWriter, r *http.Request) {
		// What OpenTelemetry's instrumentation does for any server.
		routes.ServeHTTP(w, r.WithContext(propagation.Baggage{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))))
	})
	return agent
}

func completesAfter(gate *harness.Gate) func(context.Context, *a2a.Message) a2a.TaskState {
	return func(context.Context, *a2a.Message) a2a.TaskState {
		gate.Wait()
		return a2a.TaskStateCompleted
	}
}

func completesAtOnce(context.Context, *a2a.Message) a2a.TaskState { return a2a.TaskStateCompleted }

func (a *a2aAgent) wantRuns(t *testing.T, want int32) {
	t.Helper()
	if got := a.runs.Load(); got != want {
		t.Errorf("the agent ran %d times, want %d", got, want)
	}
}

// a2aForm is one way in which the Go SDK's client can send a message.
type a2aForm struct {
	version  a2a.ProtocolVersion
	binding  a2a.TransportProtocol
	streamed bool
}

var a2aPlain = a2aForm{a2a.Version, a2a.TransportProtocolJSONRPC, false}

func a2aForms() (forms []a2aForm) {
	for _, version := range []a2a.ProtocolVersion{a2a.Version, a2av0.Version} {
		for _, binding := range []a2a.TransportProtocol{a2a.TransportProtocolJSONRPC, a2a.TransportProtocolHTTPJSON} {
			forms = append(forms, a2aForm{version, binding, false}, a2aForm{version, binding, true})
		}
	}
	return forms
}

func (f a2aForm) client(t *testing.T, sidecar *harness.Sidecar, agent *a2aAgent) *a2aclient.Client {
	t.Helper()
	via := sidecar.Client()
	client, err := a2aclient.NewFromEndpoints(t.Context(),
		[]*a2a.AgentInterface{{URL: agent.URL, ProtocolBinding: f.binding, ProtocolVersion: f.version}},
		a2aclient.WithJSONRPCTransport(via), a2aclient.WithRESTTransport(via),
		a2av0.WithJSONRPCTransport(a2av0.JSONRPCTransportConfig{Client: via}), a2av0.WithRESTTransport(a2av0.RESTTransportConfig{Client: via}))
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// send returns the task as the client knows it at the end of the call.
func (f a2aForm) send(ctx context.Context, client *a2aclient.Client, message *a2a.Message) (*a2a.Task, error) {
	request, task := &a2a.SendMessageRequest{Message: message}, &a2a.Task{}
	if !f.streamed {
		result, err := client.SendMessage(ctx, request)
		if given, ok := result.(*a2a.Task); ok {
			task = given
		}
		return task, err
	}
	for event, err := range client.SendStreamingMessage(ctx, request) {
		if err != nil {
			return task, err
		}
		switch event := event.(type) {
		case *a2a.Task:
			task = event
		case *a2a.TaskArtifactUpdateEvent:
			task.Artifacts = append(task.Artifacts, event.Artifact)
		case *a2a.TaskStatusUpdateEvent:
			task.Status = event.Status
		}
	}
	return task, nil
}

// mustPay sends a message, and wants a task that is complete.
func (f a2aForm) mustPay(t *testing.T, client *a2aclient.Client, message *a2a.Message) *a2a.Task {
	t.Helper()
	task, err := f.send(t.Context(), client, message)
	if err != nil || task.Status.State != a2a.TaskStateCompleted || len(task.Artifacts) != 1 || task.Artifacts[0].Parts[0].Text() != "paid" {
		t.Fatalf("%v: got %+v, %v", f, task, err)
	}
	return task
}

func a2aMessage(text string) *a2a.Message {
	return a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart(text), a2a.NewDataPart(map[string]any{"to": "kim"}))
}
