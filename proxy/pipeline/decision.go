package pipeline

import (
	"context"
	"log/slog"
	"time"

	"github.com/semel-proxy/semel/adapters"
	"github.com/semel-proxy/semel/coordstore"
	"github.com/semel-proxy/semel/policy"
)

// Decision is what became of one request. It holds no credential and no body.
type Decision struct {
	Host, Protocol, Route, Operation string
	policy.Caller
	Effect   policy.Effect
	Observed bool

	// Mark is empty if the call only passed through.
	Mark adapters.Mark
	// Call is the record that executed, or that answered.
	Call string
	// Code is set for a refusal, and Outcome for an execution.
	Code    adapters.Code
	Outcome adapters.Outcome
	// Leaks counts the foreign records that were taken out of its reply.
	Leaks int

	// Upstream is the part of a guarded call's Duration that its send took.
	Arrived            time.Time
	Duration, Upstream time.Duration
}

// report logs a decision in one line, and passes it on.
func (p *Pipeline) report(x *exchange) {
	if x.plan == nil {
		return
	}
	decision := Decision{
		Host: x.call.Host, Protocol: x.call.Protocol, Route: x.plan.Route, Operation: x.plan.Operation,
		Caller: x.plan.Caller, Effect: x.plan.Effect, Observed: x.plan.Observe,
		Mark: x.mark, Call: x.record, Code: x.code, Outcome: x.outcome, Leaks: x.leaks,
		Arrived: x.arrived, Duration: time.Since(x.arrived), Upstream: x.upstream,
	}
	if ctx, level := context.Background(), decision.level(); p.config.Log.Enabled(ctx, level) {
		p.config.Log.LogAttrs(ctx, level, "call", decision.attributes(x.failure)...)
	}
	if p.config.Report != nil {
		p.config.Report(decision)
	}
}

func (d *Decision) level() slog.Level {
	switch {
	case d.Outcome == adapters.Unknown || d.Code == adapters.StoreUnavailable:
		return slog.LevelWarn
	case d.Mark == "":
		return slog.LevelDebug
	default:
		return slog.LevelInfo
	}
}

func (d *Decision) attributes(failure error) []slog.Attr {
	outcome := "passed"
	if d.Mark != "" {
		outcome = string(d.Mark)
	}
	attributes := make([]slog.Attr, 0, 12)
	for _, field := range [][2]string{
		{"outcome", outcome}, {"code", string(d.Code)}, {"status", string(d.Outcome)}, {"call", d.Call},
		{"protocol", d.Protocol}, {"operation", d.Operation}, {"route", d.Route},
		{"agent", d.Agent}, {"task", d.Task}, {"session", d.Session},
	} {
		if field[1] != "" {
			attributes = append(attributes, slog.String(field[0], field[1]))
		}
	}
	if failure != nil {
		attributes = append(attributes, slog.String("error", failure.Error()))
	}
	return append(attributes, slog.Duration("took", d.Duration))
}

// event describes the exchange for the ledger's journal.
func (x *exchange) event() coordstore.Event {
	return coordstore.Event{
		Call: x.record, Mark: x.mark, Code: x.code,
		Agent: x.plan.Agent, Task: x.plan.Task, Session: x.plan.Session,
		Operation: x.plan.Operation, Protocol: x.call.Protocol, Route: x.plan.Route,
		Conflict: x.conflict(),
	}
}
