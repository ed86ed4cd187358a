package console

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/semel-proxy/semel/coordstore"
	"github.com/semel-proxy/semel/proxy/compensation"
	"github.com/semel-proxy/semel/proxy/insight"
)

// callDetail is what `semel calls show --json` prints, and the fingerprint's makings.
type callDetail struct {
	*coordstore.Record
	Request *requestDetail     `json:"request"`
	Events  []coordstore.Event `json:"events"`
	Makings *insight.Makings   `json:"explanation"`
}

type requestDetail struct {
	*coordstore.Request
	Text  string `json:"body,omitempty"`
	Bytes []byte `json:"body_base64,omitempty"` // a body that is not UTF-8
}

func (c *console) call(r *http.Request) (any, error) {
	ctx, id := r.Context(), strings.ToLower(idOf(r))
	record, err := c.Store.Call(ctx, id)
	if err != nil {
		return nil, err
	}
	detail := callDetail{Record: record}
	if detail.Events, err = c.Store.Events(ctx, id); err != nil {
		return nil, err
	}
	request, err := c.Store.Request(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case request == nil:
	case utf8.Valid(request.Body):
		detail.Request = &requestDetail{Request: request, Text: string(request.Body)}
	default:
		detail.Request = &requestDetail{Request: request, Bytes: request.Body}
	}
	// A compensation's identity is the call that it undoes, whatever it sends.
	if !record.Compensation {
		detail.Makings, err = insight.Reader{Store: c.Store, Policy: c.Policy(), Adapters: c.Adapters}.Makings(ctx, record)
	}
	return detail, err
}

// taskDetail is what `semel tasks show --json` prints.
type taskDetail struct {
	coordstore.Task
	Calls         []*coordstore.Record `json:"calls"`
	Compensations []*coordstore.Record `json:"compensations"`
}

func (c *console) task(r *http.Request) (any, error) {
	task, err := c.Store.Task(r.Context(), idOf(r))
	if err != nil {
		return nil, err
	}
	detail := taskDetail{Task: task, Calls: []*coordstore.Record{}, Compensations: []*coordstore.Record{}}
	records, err := c.Store.TaskCalls(r.Context(), task.ID)
	for _, record := range records {
		if record.Compensation {
			detail.Compensations = append(detail.Compensations, record)
		} else {
			detail.Calls = append(detail.Calls, record)
		}
	}
	return detail, err
}

// abortPlan is what `semel tasks abort --dry-run --json` prints. It holds no credential.
type abortPlan struct {
	Task   string                `json:"global_task_id"`
	Status coordstore.TaskStatus `json:"status"`
	Steps  []plannedStep         `json:"steps"`
}

type plannedStep struct {
	Call      string              `json:"sub_task_id"`
	Operation string              `json:"operation"`
	Action    compensation.Action `json:"action"`
	Protocol  string              `json:"protocol,omitempty"`
	Method    string              `json:"method,omitempty"`
	Tool      string              `json:"name,omitempty"`
	URL       string              `json:"url,omitempty"`
	Body      any                 `json:"body,omitempty"`
	Problem   string              `json:"problem,omitempty"`
}

func (c *console) plan(r *http.Request) (any, error) {
	task, err := c.Store.Task(r.Context(), idOf(r))
	if err != nil {
		return nil, err
	}
	if task.Status == coordstore.TaskCompleted {
		return nil, fmt.Errorf("%w: task %q is completed, and cannot be aborted", coordstore.ErrWrongStatus, task.ID)
	}
	return c.planAbort(r.Context(), task)
}

func (c *console) planAbort(ctx context.Context, task coordstore.Task) (abortPlan, error) {
	plan := abortPlan{Task: task.ID, Status: task.Status, Steps: []plannedStep{}}
	steps, err := c.Worker.Plan(ctx, task.ID)
	for _, step := range steps {
		planned := plannedStep{Call: step.Record.ID, Operation: step.Record.Operation, Action: step.Action}
		if step.Problem != nil {
			planned.Problem = step.Problem.Error()
		}
		if errand := step.Errand; errand != nil && step.Action == compensation.Compensate {
			draft := errand.Draft
			planned.Protocol, planned.Method, planned.Tool = errand.Protocol, draft.Method, draft.Name
			planned.URL, planned.Body = draft.URL.String(), draft.Body
		}
		plan.Steps = append(plan.Steps, planned)
	}
	return plan, err
}

func (c *console) session(r *http.Request) (any, error) { return c.Store.Session(r.Context(), idOf(r)) }
