package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/semel-proxy/semel/cmd/semel/internal/agentenv"
	"github.com/semel-proxy/semel/cmd/semel/internal/child"
	"github.com/semel-proxy/semel/cmd/semel/internal/summary"
	"github.com/semel-proxy/semel/proxy/capture"
)

// lastWords is how long connections may outlive the agent: enough to read a
// request that it sent just before it ended.
const lastWords = time.Second

type runFlags struct {
	*sidecarFlags
	quiet   bool
	capture choice
	ending  *taskFlags
}

func newRunCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run an agent behind a sidecar of its own",
		Long: `Run a command with its HTTP calls going through a sidecar. The command keeps its
stdin, stdout, signals and exit code. When it ends, a summary of its calls goes
to stderr.

Runs that share a state folder, as they do by default, share one ledger: a call
that one of them has made is not made again by another.`,
		Example: `  semel run -- python agent.py
  semel run --task trip-42 --policy policy.yaml --complete-on-success --abort-on-failure -- node agent.js
  semel run --capture netns -- node agent.js`,
		Args: needsCommand,
	}
	f := addRunFlags(command)
	f.ending = addTaskFlags(command)
	command.Flags().BoolVarP(&f.quiet, "quiet", "q", false, "print no summary")
	command.Flags().SetInterspersed(false) // what follows the command's name is its own
	command.RunE = func(command *cobra.Command, args []string) error {
		return f.run(command.Context(), args, command.ErrOrStderr())
	}
	return command
}

// addRunFlags adds the flags of every command that launches an agent.
func addRunFlags(command *cobra.Command) *runFlags {
	f := &runFlags{sidecarFlags: addSidecarFlags(command), ending: &taskFlags{}, capture: choice{value: captureEnv, accepted: []string{captureEnv, captureNetns}}}
	command.Flags().Var(&f.capture, "capture", "the `WAY` to capture: env sets proxy variables; netns, on Linux, also reaches clients that ignore them")
	f.quietByDefault(command)
	return f
}

func needsCommand(_ *cobra.Command, args []string) error {
	if len(args) == 0 || args[0] == "" {
		return errors.New("missing the command to run, after --")
	}
	return nil
}

// quietByDefault suits a command that shares its stderr with an agent.
func (f *logFlags) quietByDefault(command *cobra.Command) {
	f.level.value = "warn"
	command.Flag("log-level").DefValue = "warn"
}

func (f *runFlags) run(ctx context.Context, args []string, stderr io.Writer) error {
	var seen summary.Summary
	ended, err := f.launch(ctx, args, &seen, os.Stdout, stderr)
	if err != nil {
		return err
	}
	if ended.started && !f.quiet {
		seen.Write(stderr)
	}
	return exitCode(ended.code)
}

// agentEnd is how an agent ended, with the code that a shell would give.
type agentEnd struct {
	started bool
	code    int
}

// launch runs an agent behind a sidecar. An error means that there was no sidecar.
func (f *runFlags) launch(ctx context.Context, args []string, seen *summary.Summary, stdout *os.File, stderr io.Writer) (agentEnd, error) {
	if err := errors.Join(checkNotCaptured(), f.ending.check(f.task)); err != nil {
		return agentEnd{}, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return agentEnd{}, err
	}
	defer listener.Close()

	s, err := openSidecar(ctx, f.sidecarFlags, sidecarOptions{onCall: seen.Call, onBypass: seen.Bypass, onOverwrite: seen.Overwrite})
	if err != nil {
		return agentEnd{}, err
	}
	proxy := listener
	// The user's own proxy must still be replaced: a redirected connection to it could not be looked into.
	if f.capture.value == captureNetns && s.chain.HTTPProxy+s.chain.HTTPSProxy == "" {
		proxy = nil
	}
	server, agent, err := s.prepareAgent(args, proxy)
	if err == nil {
		err = f.ending.begin(ctx, s)
	}
	if err != nil {
		return agentEnd{}, errors.Join(err, s.close(ctx))
	}
	agent.Stdout = stdout
	go func() {
		if err := server.Serve(listener); err != nil {
			s.log.Error("the sidecar stopped listening", "error", err)
		}
	}()

	code, release, startErr := s.runAgent(agent, server, f.capture.value)
	defer release()
	if startErr == nil {
		code = f.ending.end(ctx, s, server, code, stderr)
	}
	if err := errors.Join(startErr, s.seeOff(ctx, server, stderr)); err != nil {
		fmt.Fprintf(stderr, "semel: %v\n", err)
	}
	return agentEnd{started: startErr == nil, code: code}, nil
}

// prepareAgent returns the agent's command, and the server for its calls. With
// no listener, or inside another sidecar's namespace, it sets no proxy variable.
func (s *sidecar) prepareAgent(args []string, listener net.Listener) (*capture.Server, *exec.Cmd, error) {
	server, authority, err := s.capture(nil)
	if err != nil {
		return nil, nil, err
	}
	bundle, err := authority.WriteBundle(s.userRoots)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot write the agent's roots: %w", err)
	}
	agent := child.Command(args, s.flags.inherited()...)
	agent.Env = append(agent.Env, agentenv.Trust(bundle)...)
	if listener != nil && checkNotCaptured() == nil {
		agent.Env = append(agent.Env, agentenv.Proxy("http://"+listener.Addr().String(), s.chain)...)
	}
	return server, agent, nil
}

// inherited returns the variables with which a semel command that the agent
// runs has this one's ledger, policy, task and session.
func (f *commonFlags) inherited() (variables []string) {
	for name, value := range map[string]string{
		"TASK": f.task, "SESSION": f.session, "ETCD": strings.Join(f.etcd.Endpoints, ","), "ETCD_USER": f.etcd.User,
	} {
		if value != "" {
			variables = append(variables, "SEMEL_"+name+"="+value)
		}
	}
	for name, path := range map[string]string{
		"STATE": f.stateDir, "POLICY": f.policyFile, "SECRET_FILE": f.secretFile, "ETCD_PASSWORD_FILE": f.etcdPasswordFile,
		"ETCD_CA": f.etcd.CA, "ETCD_CERT": f.etcd.Cert, "ETCD_KEY": f.etcd.Key,
	} {
		if absolute, err := filepath.Abs(path); path != "" && err == nil {
			variables = append(variables, "SEMEL_"+name+"="+absolute)
		}
	}
	return variables
}

// seeOff closes the sidecar of an agent that has ended. A call that the agent
// did not wait for is still going, and its outcome is what a rerun will need.
func (s *sidecar) seeOff(ctx context.Context, server *capture.Server, stderr io.Writer) error {
	ctx, stop := untilSignal(ctx)
	defer stop()
	hush(ctx, server)

	notice := time.AfterFunc(time.Second, func() {
		fmt.Fprintln(stderr, "semel: waiting for calls that the agent left under way; Ctrl-C leaves their outcome unknown")
	})
	defer notice.Stop()
	return s.close(ctx)
}

// hush stops taking the calls of an agent that has ended.
func hush(ctx context.Context, server *capture.Server) {
	grace, cancel := context.WithTimeout(ctx, lastWords)
	defer cancel()
	_ = server.Shutdown(grace) // what is cut belongs to processes that the agent left behind
}
