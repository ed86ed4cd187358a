//go:build !linux

package netns

import (
	"fmt"
	"log/slog"
	"net"
	"os/exec"
)

var errNotLinux = fmt.Errorf("%w: that needs Linux", ErrUnavailable)

// Namespace needs Linux.
type Namespace struct{ Listeners []net.Listener }

// Start needs Linux.
func Start(*exec.Cmd, *slog.Logger) (*Namespace, error) { return nil, errNotLinux }

// Close does nothing.
func (*Namespace) Close() {}

// Enter needs Linux.
func Enter([]string) error { return errNotLinux }
