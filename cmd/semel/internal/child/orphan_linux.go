package child

import (
	"os/exec"
	"syscall"
)

// dieWithParent passes on the one signal that cannot be caught.
func dieWithParent(command *exec.Cmd) {
	if command.SysProcAttr == nil {
		command.SysProcAttr = &syscall.SysProcAttr{}
	}
	command.SysProcAttr.Pdeathsig = syscall.SIGKILL
}
