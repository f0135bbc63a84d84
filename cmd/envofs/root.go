package main

import (
	"strings"

	"github.com/spf13/cobra"
)

const exitStatusHelp = "0 fine, 1 failed, 2 usage, 3 something is missing or was found."

// taggedCommands come from files with a build tag. A release has none.
var taggedCommands []*cobra.Command

// rootCommand lists the commands in the order in which a new user meets them.
func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "envofs [--help | --version]",
		Short: "serve an agent's secrets, skills and logins from an encrypted pack",
		Long: "envofs serves an agent's secrets, skills and logins from an encrypted pack,\nand writes none of them to disk.\n\n" +
			"Exit status: " + exitStatusHelp,
		Example: "envofs keygen\nenvofs pack acme/dev --from-env .env\nenvofs run acme/dev -- claude",
	}
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			cmd.Args = cobra.MatchAll(refuseSecrets, cmd.Args)
			completeFlagValues(cmd)
			root.AddCommand(cmd)
		}
	}
	group("Use a pack", upCommand(), runCommand(), mountCommand(), downCommand(), doctorCommand(), refreshCommand(), statusCommand())
	group("Make a pack", keygenCommand(), packCommand(), inspectCommand(), exportCommand())
	group("Manage versions", lsCommand(), logCommand(), diffCommand(), rollbackCommand(), pruneCommand())
	group("Share a pack", pushCommand(), whoamiCommand())
	group("Other commands", scanCommand(), mcpCommand(), completionCommand(), versionCommand())
	root.SetHelpCommandGroupID("Other commands")
	root.AddCommand(hiddenCommands()...)
	root.AddCommand(taggedCommands...)
	return root
}

// isCommand tells a command or a flag of envofs from the script that a shell prefix is given.
func isCommand(arg string) bool {
	switch {
	case strings.HasPrefix(arg, "-"), arg == "help":
		return true
	case strings.ContainsAny(arg, " /"): // nearly every script, which need not wait for the tree
		return false
	}
	cmd, _, err := rootCommand().Find([]string{arg})
	return err == nil && cmd.HasParent()
}
