// Package harness runs the built binary as its users would, for black-box tests.
//
// A [Site] is one state folder with the processes and upstreams around it. All
// of them end with the test, and a failed test prints their logs.
//
//	site := harness.New(t)
//	api := site.Upstream(nil)
//	site.Sidecar().Post(api.URL+"/payments", `{"amount":7}`)
//	site.Sidecar().Post(api.URL+"/payments", `{"amount":7.0}`)
//	api.WantCount(1)
//
// A package that uses it calls [Main] from TestMain. SEMEL_E2E_BINARY names a
// binary to test in place of a fresh build.
package harness

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"
)

// Patience is how long anything may take before a test fails. Nothing waits for
// all of it unless it is broken, so it is ample for a loaded machine.
const Patience = 90 * time.Second

var scratch string // set by Main

// Main runs a package's tests and removes what they built.
func Main(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "semel-e2e-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	// These tests mostly wait, so more of them than there are cores can run at
	// once. The command line is parsed later, and wins.
	_ = flag.Set("test.parallel", strconv.Itoa(max(8, runtime.GOMAXPROCS(0))))
	m.Run()
}

var build = sync.OnceValues(func() (string, error) {
	if binary := os.Getenv("SEMEL_E2E_BINARY"); binary != "" {
		return filepath.Abs(binary)
	}
	if scratch == "" {
		panic("TestMain must call harness.Main")
	}
	binary := filepath.Join(scratch, "semel")
	if runtime.GOOS == "windows" {
		binary += ".exe"
	}
	// Without debugging data the link takes half the time.
	output, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", binary, "github.com/semel-proxy/semel/cmd/semel").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return binary, dependOnSources()
})

// dependOnSources looks at the binary's source folders, which makes "go test"
// drop its cached result when anything in them changes.
func dependOnSources() error {
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return err
	}
	for _, top := range []string{"adapters", "cmd", "coordstore", "policy", "proxy"} {
		root := filepath.Join(string(bytes.TrimSpace(module)), top)
		if err := filepath.WalkDir(root, func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return err
		}
	}
	return nil
}

// Binary returns the path of the semel binary, which is built on first use.
func Binary(t testing.TB) string {
	t.Helper()
	binary, err := build()
	if err != nil {
		t.Fatalf("building semel: %v", err)
	}
	return binary
}

// Eventually waits until a condition holds. What names the thing waited for.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !poll(holds) {
		t.Fatalf("waited %v for %s", Patience, what)
	}
}

func poll(holds func() bool) bool {
	deadline := time.Now().Add(Patience)
	for pause := 2 * time.Millisecond; !holds(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
