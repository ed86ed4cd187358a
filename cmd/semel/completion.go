package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func newCompletionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish|powershell",
		Short: "Print a shell's completion script",
		Long: `Print a script that completes commands, flags and their values, and the IDs of
calls, tasks and sessions in the store that the command line names. Bash needs
the bash-completion package.`,
		Example: `  source <(semel completion bash)    # in ~/.bashrc
  source <(semel completion zsh)     # in ~/.zshrc, after compinit
  semel completion fish > ~/.config/fish/completions/semel.fish
  semel completion powershell | Out-String | Invoke-Expression`,
		ValidArgs: []string{"bash", "zsh", "fish", "powershell"},
		Args:      cobra.MatchAll(oneArgument("the shell: bash, zsh, fish or powershell"), cobra.OnlyValidArgs),
		RunE: func(command *cobra.Command, args []string) error {
			switch root, out := command.Root(), command.OutOrStdout(); args[0] {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			default:
				return root.GenPowerShellCompletionWithDesc(out)
			}
		},
	}
}

// addCompletions completes flags and arguments throughout the tree, by what
// their help calls them.
func addCompletions(command *cobra.Command) {
	register := func(flag *pflag.Flag) {
		if complete := flagCompletion(flag); complete != nil {
			_ = command.RegisterFlagCompletionFunc(flag.Name, complete) // one of the command's own wins
		}
	}
	command.Flags().VisitAll(register)
	command.PersistentFlags().VisitAll(register)
	if command.ValidArgs == nil && command.ValidArgsFunction == nil {
		command.ValidArgsFunction = argumentCompletion(command)
	}
	for _, child := range command.Commands() {
		addCompletions(child)
	}
}

// flagCompletion returns nil to leave a flag to the shell, which offers files.
func flagCompletion(flag *pflag.Flag) cobra.CompletionFunc {
	if words, ok := flag.Value.(*choice); ok {
		return cobra.FixedCompletions(words.accepted, cobra.ShellCompDirectiveNoFileComp)
	}
	switch kind, _ := pflag.UnquoteUsage(flag); {
	case kind == "FILE":
		return nil
	case kind == "DIR":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	case flag.Name == "task":
		return fromStore(taskIDs())
	case flag.Name == "session":
		return fromStore(sessionIDs)
	case flag.Name == "protocol":
		return protocolNames
	}
	return cobra.NoFileCompletions
}

func protocolNames(*cobra.Command, []string, string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	for _, adapter := range newAdapters() {
		names = append(names, adapter.Protocol())
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
