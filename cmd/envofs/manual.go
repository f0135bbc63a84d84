//go:build manual

// `go run -tags manual ./cmd/envofs _manual` prints envofs.1. The tag keeps the
// Markdown parser, which would slow every start, out of a release.

package main

import (
	"fmt"
	"strings"

	"github.com/cpuguy83/go-md2man/v2/md2man"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func init() {
	commands = append(commands, hidden("_manual", 0, printManual))
}

const manualPage = `%% "ENVOFS" "1" "" "envofs %s" "User Commands"
# NAME
envofs \- %s

# SYNOPSIS
envofs COMMAND [flags]

%s

# DESCRIPTION
envofs mounts an ENVO-PACK as a read-only view that is served from memory, and writes
none of it to disk. Results go to stdout and messages to stderr.

# COMMANDS
%s
# FSTAB
As mount.envofs, the program mounts the type envofs or fuse.envofs for mount(8).
The option remount refreshes. These flags of envofs mount are options too:

%s
# ENVIRONMENT
**ENVO_KEY**
: The key, unless --key-file is given.

**ENVO_REGISTRY, ENVO_TOKEN**
: The registry's URL, and the token for it.

**CREDENTIALS_DIRECTORY**
: Set by systemd. The credential envofs.key there is the key, unless ENVO_KEY is set.

**NO_COLOR**
: Turns colour and progress off.

# EXIT STATUS
%s envofs run exits as its command did.

# SEE ALSO
fusermount3(1), mount(8), systemd.mount(5)
`

// pastable has roff break no word, and show these characters as they are typed.
const pastable = ".nr HY 0\n.nh\n.ad l\n.char - \\-\n.char ' \\(aq\n.char ` \\(ga\n.char ~ \\(ti\n.char ^ \\(ha\n"

var escape = strings.NewReplacer(`\`, `\\`, "<", `\<`, "[", `\[`, "*", `\*`, "`", "\\`", "…", "...").Replace

func printManual(string) error {
	root := rootCommand(commands)
	page := fmt.Sprintf(manualPage, version(), root.Short, escape(mountHelperUsage),
		sectionsBelow(root), flagList(mountOptions(new(serveFlags)), "", "="), exitStatusHelp)
	roff := string(md2man.Render([]byte(page)))
	_, err := fmt.Print(strings.Replace(roff, ".SH NAME", pastable+".SH NAME", 1))
	return err
}

// sectionsBelow describes the commands below parent, at any depth.
func sectionsBelow(parent *cobra.Command) (sections string) {
	for _, cmd := range parent.Commands() {
		if !cmd.IsAvailableCommand() {
			continue
		}
		sections += fmt.Sprintf("### %s\n%s.\n\n%s\n\n%sExample:\n\n```\n%s\n```\n\n", escape(parent.CommandPath()+" "+cmd.Use),
			strings.ToUpper(cmd.Short[:1])+cmd.Short[1:], escape(cmd.Long), flagList(cmd.Flags(), "--", " "), "  "+strings.ReplaceAll(cmd.Example, "\n", "\n  "))
		sections += sectionsBelow(cmd)
	}
	return sections
}

// flagList returns a definition list in Markdown.
func flagList(flags *pflag.FlagSet, dashes, separator string) (list string) {
	flags.VisitAll(func(flag *pflag.Flag) {
		value, usage := pflag.UnquoteUsage(flag)
		term := dashes + flag.Name
		if flag.Shorthand != "" {
			term = "-" + flag.Shorthand + ", " + term
		}
		if value != "" && flag.NoOptDefVal != "" {
			term += "[=" + value + "]"
			usage += " (" + flag.NoOptDefVal + " if none is given)"
		} else if value != "" {
			term += separator + value
		}
		list += fmt.Sprintf("**%s**\n: %s\n\n", escape(term), escape(usage))
	})
	return list
}
