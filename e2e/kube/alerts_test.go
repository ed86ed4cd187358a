//go:build kube && linux

package kube

import (
	"strings"
	"testing"
)

func TestChartInstallsTheAlertsThatAreWanted(t *testing.T) {
	rule := render(t, "--set", "prometheusRule.enabled=true,prometheusRule.without={SemelStoreSlow}")["PrometheusRule/semel-alerts"]
	if !strings.Contains(rule, "SemelStoreDown") || !strings.Contains(rule, "{{ $value }}") || strings.Contains(rule, "SemelStoreSlow") {
		t.Errorf("the rule is:\n%s", rule)
	}
	if _, err := template("--set", "prometheusRule.enabled=true,prometheusRule.without={Slow}"); err == nil || !strings.Contains(err.Error(), "no alert Slow") {
		t.Errorf("leaving out an alert that there is not: %v", err)
	}
}
