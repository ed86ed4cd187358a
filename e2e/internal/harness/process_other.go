//go:build !linux

package harness

import (
	"os"
	"os/exec"
)

func isolate(*exec.Cmd) {}

func killGroup(leader *os.Process) { _ = leader.Kill() }
