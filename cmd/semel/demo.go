package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/semel-proxy/semel/cmd/semel/internal/demo"
)

func newDemoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo [STORY...]",
		Short: "See agents go wrong alone, and right behind sidecars",
		Long: `Run agent processes against a small local API, first bare and then behind
sidecars, and print what that API counted each time. It uses loopback and a
temporary state folder, and fails if a guarded count is wrong.

The stories are: ` + strings.Join(demo.Names(), ", ") + ".",
		Example: `  semel demo
  semel demo payments`,
		ValidArgs: demo.Names(),
		Args:      cobra.OnlyValidArgs,
		RunE: func(command *cobra.Command, names []string) error {
			ctx, stop := untilSignal(command.Context())
			defer stop()
			return demo.Run(ctx, command.OutOrStdout(), names)
		},
	}
}

// newDemoAgentCommand is how the demo runs this binary as an agent. Nobody types it.
func newDemoAgentCommand() *cobra.Command {
	return &cobra.Command{
		Use:                demo.AgentCommand + " ROLE [ARG...]",
		Hidden:             true,
		DisableFlagParsing: true,
		Args:               cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return demo.Act(command.Context(), command.OutOrStdout(), args[0], args[1:])
		},
	}
}
