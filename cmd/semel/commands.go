package main

import "github.com/spf13/cobra"

func commands() []*cobra.Command {
	return []*cobra.Command{
		newRunCommand(),
		newProxyCommand(),
		newDemoCommand(),
		newDemoAgentCommand(),
		newMCPCommand(),
		newCallsCommand(),
		newExplainCommand(),
		newSuggestCommand(),
		newTasksCommand(),
		newSessionsCommand(),
		newCheckCommand(),
		newStoreCommand(),
		newSharedStoreCommand(),
		newControlCommand(),
		newInjectCommand(),
		newRedirectCommand(),
		newPodCommand(),
		newEnterNetnsCommand(),
		newPairsCommand(),
		newCompletionCommand(),
		newVersionCommand(),
	}
}
