package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/bound"
	"github.com/envofs/envofs/internal/launch"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/supervise"
)

// A command is a row of the table below. A hidden one has no group.
type command struct {
	group, name string
	build       func() *cobra.Command
}

// The groups of `envofs --help`.
const (
	using    = "Use a pack:"
	making   = "Make a pack:"
	versions = "Manage versions:"
	sharing  = "Share a pack:"
	others   = "Other commands:"
)

// commands are in the order in which a new user meets them.
var commands = []command{
	{using, "up", upCommand},
	{using, "run", runCommand},
	{using, "mount", mountCommand},
	{using, "down", downCommand},
	{using, "doctor", doctorCommand},
	{using, "refresh", refreshCommand},
	{using, "status", statusCommand},
	{using, "allow", allowCommand},
	{making, "keygen", keygenCommand},
	{making, "init", initCommand},
	{making, "pack", packCommand},
	{making, "edit", editCommand},
	{making, "get", getCommand},
	{making, "inspect", inspectCommand},
	{making, "export", exportCommand},
	{versions, "ls", lsCommand},
	{versions, "log", logCommand},
	{versions, "diff", diffCommand},
	{versions, "rollback", rollbackCommand},
	{versions, "prune", pruneCommand},
	{sharing, "push", pushCommand},
	{sharing, "id", idCommand},
	{sharing, "members", membersCommand},
	{sharing, "rekey", rekeyCommand},
	{sharing, "whoami", whoamiCommand},
	{others, "scan", scanCommand},
	{others, "mcp", mcpCommand},
	{others, "completion", completionCommand},
	{others, "version", versionCommand},
	hidden(mount.ServeCommand, 1, serve),
	hidden(mount.TriggerCommand, 1, mount.TriggerMain),
	hidden(launch.JanitorCommand, 1, launch.JanitorMain),
	hidden(bound.BrokerCommand, 1, bound.BrokerMain),
	hidden(bound.SocketCommand, 1, bound.SocketMain),
	hidden(supervise.BackgroundCommand, 0, func(string) error { return supervise.MaskBackground() }),
}

// hidden returns a command by which envofs starts itself. It takes one path or none.
func hidden(name string, paths int, run func(path string) error) command {
	return command{name: name, build: func() *cobra.Command {
		return &cobra.Command{
			Use: name, Hidden: true, Args: cli.Args(paths, paths),
			RunE: func(_ *cobra.Command, args []string) error { return run(optional(args)) },
		}
	}}
}

const exitStatusHelp = "0 fine, 1 failed, 2 usage, 3 something is missing or was found."

func rootCommand(commands []command) *cobra.Command {
	root := &cobra.Command{
		Use:   "envofs [--help | --version]",
		Short: "serve an agent's secrets, skills and logins from an encrypted pack",
		Long: "envofs serves an agent's secrets, skills and logins from an encrypted pack,\nand writes none of them to disk.\n\n" +
			"Exit status: " + exitStatusHelp,
		Example: "envofs keygen\nenvofs init acme/dev\nenvofs pack --from-env .env\nenvofs run -- claude",
	}
	for _, title := range []string{using, making, versions, sharing, others} {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
	}
	root.SetHelpCommandGroupID(others)
	for _, c := range commands {
		cmd := c.build()
		cmd.GroupID = c.group
		cmd.Args = cobra.MatchAll(refuseSecrets, refuseEmpty, cmd.Args)
		completeFlagValues(cmd)
		root.AddCommand(cmd)
	}
	return root
}

func execute(args []string) error {
	if optional(args) == "--version" {
		args = append([]string{"version"}, args[1:]...)
	}
	// Building every command would add a tenth to the time of a start.
	needed := commands
	if i := slices.IndexFunc(commands, func(c command) bool { return c.name == optional(args) }); i >= 0 {
		needed = commands[i : i+1]
	}
	return cli.Execute(rootCommand(needed), args)
}

// isCommand tells a command or a flag of envofs from the script that a shell prefix is given.
func isCommand(arg string) bool {
	switch {
	case strings.HasPrefix(arg, "-"), arg == "help":
		return true
	case strings.ContainsAny(arg, " /"): // nearly every script, which need not wait for the tree
		return false
	}
	cmd, _, err := rootCommand(commands).Find([]string{arg})
	return err == nil && cmd.HasParent()
}
