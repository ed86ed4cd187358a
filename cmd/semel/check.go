package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/semel-proxy/semel/cmd/semel/internal/display"
	"github.com/semel-proxy/semel/cmd/semel/internal/finding"
	"github.com/semel-proxy/semel/cmd/semel/internal/policyfile"
	"github.com/semel-proxy/semel/cmd/semel/internal/summary"
	"github.com/semel-proxy/semel/proxy/certs"
)

func newCheckCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "check [flags] [-- COMMAND [ARG...]]",
		Short: "Find out whether calls would be guarded, and what to do if not",
		Long: `Check the policy, the store and its quota, the secret, the clock and the CA, as a
sidecar with the same flags would find them. It writes nothing to the store.

With a command, also run it as 'semel run' would, and say whether its calls are
captured. Those calls are really sent. Its output goes to stderr.

The exit code is 1 if a check fails. A warning is no failure.`,
		Example: `  semel check
  semel check --policy policy.yaml --etcd https://etcd.example:2379 --secret-file semel.secret --json
  semel check -- python agent.py`,
		Args: cobra.ArbitraryArgs,
	}
	c := &checkup{flags: addRunFlags(command)}
	command.Flags().BoolVar(&c.json, "json", false, "print a JSON array")
	command.RunE = func(command *cobra.Command, args []string) error {
		// Or `semel check policy.yaml` would try to run that file.
		if len(args) > 0 && command.ArgsLenAtDash() != 0 {
			return usagef("unexpected argument %q; a policy goes after --policy, and a command after --", args[0])
		}
		c.out = command.OutOrStdout()
		return c.run(command.Context(), args, command.ErrOrStderr())
	}
	return command
}

// checkup is one run of `semel check`.
type checkup struct {
	flags    *runFlags
	json     bool
	out      io.Writer
	findings []finding.Finding
}

func (c *checkup) run(ctx context.Context, agent []string, stderr io.Writer) error {
	c.add("policy", c.policy())
	c.add("ca", c.authority())
	c.store(ctx)
	if len(agent) > 0 {
		c.add("capture", c.capture(ctx, agent, stderr))
	}
	if c.json {
		if err := display.JSON(c.out, c.findings); err != nil {
			return err
		}
	}
	if c.failed() {
		return exitCode(exitFailure)
	}
	return nil
}

// add prints a finding at once, since the next may take a while.
func (c *checkup) add(check string, found finding.Finding) {
	found.Check = check
	c.findings = append(c.findings, found)
	if !c.json {
		fmt.Fprintln(c.out, found)
	}
}

func (c *checkup) failed() bool {
	return slices.ContainsFunc(c.findings, func(f finding.Finding) bool { return f.Status == finding.Failed })
}

func (c *checkup) policy() finding.Finding {
	if _, err := policyfile.Open(c.flags.policyFile); err != nil {
		return finding.Fail(err.Error(), "mend the file; until then no sidecar starts with it, and those that run keep their last policy")
	}
	if c.flags.policyFile == "" {
		return finding.Pass("none is given, so the built-in rules apply")
	}
	return finding.Pass("%s is valid", c.flags.policyFile)
}

func (c *checkup) authority() finding.Finding {
	s := &sidecar{flags: c.flags.sidecarFlags, log: c.flags.logger()}
	if err := s.loadRoots(); err != nil {
		return finding.Fail(err.Error(), "give --upstream-ca a file of PEM certificates")
	}
	dir, err := c.flags.stateFolder()
	if err != nil {
		return finding.Fail(err.Error(), "give --state a folder that this user can write")
	}
	const remake = "remove ca-key.pem from the state folder, then restart its sidecars and their agents"
	authority, err := certs.Open(dir)
	if err != nil {
		return finding.Fail(err.Error(), remake)
	}
	expiry, err := authority.Verify()
	if err != nil {
		return finding.Fail(fmt.Sprintf("clients would refuse what %s signs: %v", authority.File(), err), "check this machine's date, or "+remake)
	}
	return finding.Pass("%s signs certificates, and is valid until %s", authority.File(), expiry.Format(time.DateOnly))
}

func (c *checkup) capture(ctx context.Context, agent []string, stderr io.Writer) finding.Finding {
	if c.failed() {
		return finding.Skip("the command is not run while another check fails")
	}
	var seen summary.Summary
	ended, err := c.flags.launch(ctx, agent, &seen, os.Stderr, stderr)
	if err != nil {
		return finding.Fail(err.Error(), "see to that, and check again")
	}
	if !ended.started {
		return finding.Fail("the command did not start", "see the error above")
	}
	return finding.Capture(seen.Hosts(), ended.code, c.flags.capture.value == captureEnv)
}
