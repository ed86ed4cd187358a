package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/semel-proxy/semel/proxy/certs"
)

func TestInjectCopiesNoKeyIntoPods(t *testing.T) {
	dir := t.TempDir()
	manifest := filepath.Join(dir, "pod.yaml")
	if _, err := certs.Open(dir); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(manifest, []byte("kind: Pod\nmetadata: {name: p}\nspec: {containers: [{name: a}]}"), 0o600); err != nil {
		t.Fatal(err)
	}
	var stdout, stderr strings.Builder
	code := execute(t.Context(), []string{
		"inject", "-f", manifest, "--control-ca", filepath.Join(dir, "ca-key.pem"),
		"--sidecar-resources", "{requests: {cpu: 77m}}", "--sidecar-env", `{"NO_PROXY": "a,b", "GOGC": 50}`,
	}, &stdout, &stderr)
	if code != 0 || stderr.String() != "injected \"Pod/p\"\n" || strings.Contains(stdout.String(), "PRIVATE KEY") {
		t.Fatalf("exit code %d:\n%s%s", code, &stderr, &stdout)
	}
	for _, want := range []string{"BEGIN CERTIFICATE", "cpu: 77m", "value: a,b", `value: "50"`} {
		if !strings.Contains(stdout.String(), want) {
			t.Errorf("no %q in:\n%s", want, &stdout)
		}
	}
}

func TestInjectExplainsBadInput(t *testing.T) {
	for args, want := range map[string]string{
		"":                              "name the manifests with -f",
		"-f missing.yaml":               "missing.yaml",
		"-f inject.go":                  "inject.go: document 1",
		"-f x --control-url http://c":   "https://",
		"-f x --control-ca inject.go":   "holds no PEM certificate",
		"-f x --sidecar-resources lots": "requests",
		"-f x --sidecar-env NAME":       "{NAME: value}",
	} {
		var stdout, stderr strings.Builder
		code := execute(t.Context(), strings.Fields("inject "+args), &stdout, &stderr)
		if code == 0 || stdout.Len() > 0 || !strings.Contains(stderr.String(), want) {
			t.Errorf("inject %s: exit code %d: %s", args, code, &stderr)
		}
	}
}

// This goes no further than the flags: a test must not touch the machine's rules.
func TestRedirectRefusesRulesThatCannotWork(t *testing.T) {
	for want, flags := range map[string]redirectFlags{
		"--to":              {users: []uint{1}},
		"--except-user":     {to: 1},
		"is not a port":     {to: 1, users: []uint{1}, ports: []uint{65536}},
		"is not an address": {to: 1, users: []uint{1}, networks: []string{"example.com"}},
	} {
		if _, err := flags.rules(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v", flags, err)
		}
	}
}
