package demo

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// stage is what stories are told on. They share one state folder, and so one store.
type stage struct {
	ctx     context.Context
	out     io.Writer
	binary  string
	dir     string
	servers []*http.Server
}

// part is one agent process.
type part struct {
	role  string
	args  []string
	flags []string // for its sidecar, such as --task or --policy
}

func newStage(ctx context.Context, out io.Writer) (*stage, error) {
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "semel-demo-")
	return &stage{ctx: ctx, out: out, binary: binary, dir: dir}, err
}

// close also stops the store, which does not outlive its folder.
func (s *stage) close() {
	for _, server := range s.servers {
		server.Close()
	}
	os.RemoveAll(s.dir)
}

// say prints one indented line.
func (s *stage) say(format string, args ...any) {
	fmt.Fprintf(s.out, "  "+format+"\n", args...)
}

// serve starts an API on loopback and returns its URL.
func (s *stage) serve(handler http.Handler) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	s.servers = append(s.servers, server)
	go func() { _ = server.Serve(listener) }() // its agents will say if it fails
	return "http://" + listener.Addr().String(), nil
}

// play runs agents at the same time, each behind its own sidecar if guarded,
// and returns what each printed.
func (s *stage) play(guarded bool, parts ...part) ([]string, error) {
	printed := make([]string, len(parts))
	var group errgroup.Group
	for i, each := range parts {
		args := append([]string{AgentCommand, each.role}, each.args...)
		if guarded {
			args = slices.Concat([]string{"run"}, each.flags, []string{"--", s.binary}, args)
		}
		group.Go(func() (err error) {
			printed[i], err = s.semel(args...)
			return err
		})
	}
	return printed, group.Wait()
}

// semel runs this binary, with none of the user's own settings, and returns its stdout.
func (s *stage) semel(args ...string) (string, error) {
	command := exec.CommandContext(s.ctx, s.binary, args...)
	command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
		return strings.HasPrefix(name, "SEMEL_") || strings.HasSuffix(name, "_PROXY")
	})
	command.Env = append(command.Env, "SEMEL_STATE="+filepath.Join(s.dir, "state"))
	var stderr strings.Builder
	command.Stderr, command.WaitDelay = &stderr, time.Second
	stdout, err := command.Output()
	if err != nil {
		err = fmt.Errorf("semel %s: %w\n%s", args[0], err, stderr.String())
	}
	return string(stdout), err
}
