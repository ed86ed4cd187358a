package injector

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

const (
	service   = "# Kept as it is.\nkind: Service\nmetadata: {name: s}\n"
	workloads = service + `---
kind: Deployment
metadata: {name: d}
spec:
  futureField: 9007199254740993
  template:
    spec:
      containers:
        - name: app
          args:
            - |
              ---
              text
--- # the rest
kind: List
items:
  - {kind: CronJob, metadata: {name: c}, spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: app}]}}}}}}
  - {kind: Pod, metadata: {name: p}, spec: {hostNetwork: true, containers: [{name: app}]}}
`
)

func rewrite(t *testing.T, file string) (string, []string) {
	t.Helper()
	out, reports, err := testConfig.Rewrite([]byte(file))
	if err != nil {
		t.Fatal(err)
	}
	var summary []string
	for _, report := range reports {
		if report.Skipped != nil {
			report.Workload += " " + report.Skipped.Code
		}
		summary = append(summary, report.Workload)
	}
	return string(out), summary
}

func TestRewriteInjectsEveryTemplateOnce(t *testing.T) {
	once, reports := rewrite(t, workloads)
	if diff := cmp.Diff([]string{"Deployment/d", "CronJob/c", "Pod/p host_network"}, reports); diff != "" {
		t.Error(diff)
	}
	if !strings.HasPrefix(once, service+"---\n") || !strings.Contains(once, "futureField: 9007199254740993") || strings.Count(once, "name: "+SidecarName) != 2 {
		t.Errorf("got:\n%s", once)
	}
	twice, reports := rewrite(t, once)
	if diff := cmp.Diff(once, twice); diff != "" || reports[0] != "Deployment/d already_injected" {
		t.Errorf("the second time: %q\n%s", reports, diff)
	}
}

func TestRewriteReadsFilesAsWindowsSavesThem(t *testing.T) {
	want, _ := rewrite(t, workloads)
	crlf := strings.ReplaceAll(workloads, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	for _, file := range []string{"\ufeff" + crlf, utf16} {
		if got, _ := rewrite(t, file); strings.ReplaceAll(got, "\r", "") != want {
			t.Errorf("got:\n%s", got)
		}
	}
}

func TestRewriteLosesNothingSilently(t *testing.T) {
	for file, want := range map[string]string{
		service + "---\nkind: [":                  "document 2: yaml: line 1",
		"kind: Pod\nkind: Pod":                    "already set",
		"just text":                               "not a Kubernetes object",
		`{"kind": "Pod"} {"kind": "Pod"}`:         "several JSON objects",
		"kind: Pod\n--- {kind: Pod}":              "line of its own",
		"{kind: Pod, spec: {containers: 3}}":      "Pod: not a pod",
		"{kind: Pod, spec: {Containers: [{}]}}":   "letter case",
		"{kind: Pod, metadata: {name: p}}":        "Pod/p: ",
		"{kind: Pod, metadata: {labels: {a: 1}}}": "not a pod",
	} {
		if _, _, err := testConfig.Rewrite([]byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", file, err)
		}
	}
}
