package harness

import (
	"os"
	"os/exec"
	"syscall"
)

// isolate gives a command its own process group, and ends it if the tests are
// killed or time out.
func isolate(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

func killGroup(leader *os.Process) {
	_ = syscall.Kill(-leader.Pid, syscall.SIGKILL)
	_ = leader.Kill() // it has no group if its caller replaced SysProcAttr
}
