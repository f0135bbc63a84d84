package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

func init() {
	register(&command{
		name: "help", args: "[COMMAND]", maxArgs: 1,
		setup: func(*pflag.FlagSet) func([]string) error { return printHelp },
	})
}

// listOrder is the order in which a new user meets the commands.
var listOrder = []string{
	"up", "run", "mount", "down", "doctor", "refresh", "status",
	"keygen", "pack", "inspect", "ls", "log", "diff", "rollback", "prune", "export",
	"push", "whoami", "scan", "mcp", "completion", "version",
}

const sourceHelp = `SOURCE is a pack directory, an environment directory (its highest vN), a bundle
file or, if no such path exists, PROJECT/ENVIRONMENT. That means the registry when
a registry or token is configured, and otherwise the local store.
PROJECT/ENVIRONMENT@N is version N in the local store.`

func printHelp(args []string) error {
	if len(args) == 0 {
		fmt.Print(overview())
		return nil
	}
	c, err := findCommand(args[0])
	if err == nil {
		fmt.Print(c.fullHelp())
	}
	return err
}

// listed returns the commands that are meant for users.
func listed() []*command {
	shown := slices.DeleteFunc(slices.Clone(commands), func(c *command) bool { return c.summary == "" })
	slices.SortFunc(shown, func(a, b *command) int { return slices.Index(listOrder, a.name) - slices.Index(listOrder, b.name) })
	return shown
}

func overview() string {
	var text strings.Builder
	text.WriteString("envofs serves an agent's secrets, skills and logins from an encrypted pack,\nand writes none of them to disk.\n\n")
	text.WriteString("Usage: envofs COMMAND [flags]\n\nCommands:\n")
	for _, c := range listed() {
		fmt.Fprintf(&text, "  %-11s %s\n", c.name, c.summary)
	}
	text.WriteString(`
Example:
  envofs keygen
  envofs pack acme/dev --from-env .env
  envofs run acme/dev -- claude

Exit status: 0 fine, 1 failed, 2 usage, 3 something is missing or was found.
Each command has --help.
`)
	return text.String()
}

func (c *command) usage() string { return strings.TrimSpace("envofs " + c.name + " " + c.args) }

func (c *command) fullHelp() string {
	text := "Usage: " + c.usage() + "\n"
	if c.help != "" {
		text += "\n" + c.help + "\n"
	}
	if flags, _ := c.flags(); flags.HasAvailableFlags() {
		text += "\nFlags:\n"
		flags.VisitAll(func(flag *pflag.Flag) {
			term, usage := describeFlag("--", " ", flag)
			text += fmt.Sprintf("  %-24s %s\n", term, usage)
		})
	}
	if c.example != "" {
		text += "\nExample:\n  " + strings.ReplaceAll(c.example, "\n", "\n  ") + "\n"
	}
	return text
}

// describeFlag returns how a flag is typed, and what it does.
func describeFlag(dashes, separator string, flag *pflag.Flag) (term, usage string) {
	value, usage := pflag.UnquoteUsage(flag)
	if term = dashes + flag.Name; flag.Shorthand != "" {
		term = "-" + flag.Shorthand + ", " + term
	}
	if value != "" && flag.NoOptDefVal != "" {
		return term + "[=" + value + "]", usage + " (" + flag.NoOptDefVal + " if none is given)"
	} else if value != "" {
		term += separator + value
	}
	return term, usage
}
