//go:build !linux

package child

import "os/exec"

// dieWithParent cannot be had here. An orphan's calls fail, as its proxy is gone.
func dieWithParent(*exec.Cmd) {}
