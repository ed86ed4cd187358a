package child

import (
	"os"
	"syscall"
)

var relayed = []os.Signal{os.Interrupt, syscall.SIGTERM}

// fromTerminal is always true: a console's events go to all its processes.
func fromTerminal(os.Signal) bool { return true }
