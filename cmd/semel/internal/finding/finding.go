// Package finding turns what `semel check` has measured into verdicts, each
// with its next step. It does no I/O.
package finding

import (
	"fmt"
	"strings"

	"github.com/semel-proxy/semel/cmd/semel/internal/display"
)

// Status is a check's verdict. Only [Failed] makes the command fail.
type Status string

// The verdicts.
const (
	Passed  Status = "ok"
	Warned  Status = "warn"
	Failed  Status = "fail"
	Skipped Status = "skip"
)

// Finding is the outcome of one check.
type Finding struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Next   string `json:"next,omitempty"`
}

// Pass is a check that found all in order.
func Pass(format string, args ...any) Finding {
	return Finding{Status: Passed, Detail: fmt.Sprintf(format, args...)}
}

// Warn is a check that found something to see to.
func Warn(detail, next string) Finding { return Finding{Status: Warned, Detail: detail, Next: next} }

// Fail is a check that found why calls would be refused or go unguarded.
func Fail(detail, next string) Finding { return Finding{Status: Failed, Detail: detail, Next: next} }

// Skip is a check that could not be made.
func Skip(why string) Finding { return Finding{Status: Skipped, Detail: why} }

// String gives the verdict on one line, and any next step on another.
func (f Finding) String() string {
	const indent = "\n              "
	status := string(f.Status)
	if f.Status == Failed {
		status = "FAIL"
	}
	lines := strings.Split(strings.TrimSpace(f.Detail), "\n") // a policy may have several faults
	if f.Next != "" {
		lines = append(lines, "Next: "+f.Next)
	}
	for i, line := range lines {
		lines[i] = display.Safe(line)
	}
	return fmt.Sprintf("%-4s  %-7s %s", status, f.Check, strings.Join(lines, indent))
}
