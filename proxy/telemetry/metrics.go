// Package telemetry tells an operator how a sidecar is doing: its metrics, and
// the admin endpoints that serve them beside health checks.
//
// No label takes its value from traffic, so an agent cannot make series grow.
package telemetry

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/semel-proxy/semel/proxy/capture"
	"github.com/semel-proxy/semel/proxy/pipeline"
)

// passed is the outcome of a call that was not guarded.
const passed = "passed"

// Metrics are one sidecar's counters. They are safe for concurrent use.
type Metrics struct {
	registry *prometheus.Registry
	calls    *prometheus.CounterVec
	refusals *prometheus.CounterVec
	bypasses *prometheus.CounterVec
	leaks    prometheus.Counter
	reloads  *prometheus.CounterVec
}

// NewMetrics returns counters that stand at zero.
func NewMetrics() *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.calls = m.counter("calls_total", "Calls, by how they were answered.", "outcome", "route", "protocol")
	m.refusals = m.counter("refusals_total", "Refused calls, by the refusal's code.", "code")
	m.bypasses = m.counter("uninspected_connections_total", "Connections whose calls, if any, were not seen.", "reason")
	m.leaks = m.counter("leaks_stopped_total", "Records of other sessions that were taken out of replies.").WithLabelValues()
	m.reloads = m.counter("policy_reloads_total", "Edits of the policy file, by whether they were taken.", "result")
	// An alert on a rise needs the zero before it.
	m.reloads.WithLabelValues("loaded")
	m.reloads.WithLabelValues("rejected")
	return m
}

func (m *Metrics) counter(name, help string, labels ...string) *prometheus.CounterVec {
	counter := prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: "semel", Name: name, Help: help}, labels)
	m.registry.MustRegister(counter)
	return counter
}

// Call counts one request.
func (m *Metrics) Call(decision pipeline.Decision) {
	m.calls.WithLabelValues(cmp.Or(string(decision.Mark), passed), decision.Route, decision.Protocol).Inc()
	if decision.Leaks > 0 {
		m.leaks.Add(float64(decision.Leaks))
	}
	if decision.Code != "" {
		m.refusals.WithLabelValues(string(decision.Code)).Inc()
	}
}

// Bypass counts one connection that never reached the pipeline.
func (m *Metrics) Bypass(bypass capture.Bypass) {
	m.bypasses.WithLabelValues(string(bypass.Reason)).Inc()
}

// Reload counts one edit of the policy, which was rejected if err is not nil.
func (m *Metrics) Reload(err error) {
	result := "loaded"
	if err != nil {
		result = "rejected"
	}
	m.reloads.WithLabelValues(result).Inc()
}
