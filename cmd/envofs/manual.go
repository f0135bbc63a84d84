package main

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

// A release holds what this prints as envofs.1.
func init() {
	register(&command{name: "_manual", setup: func(*pflag.FlagSet) func([]string) error {
		return func([]string) error {
			_, err := fmt.Print(manual())
			return err
		}
	}})
}

// A manPage is roff for the man macros.
type manPage struct{ strings.Builder }

func manual() string {
	var page manPage
	fmt.Fprintf(&page, ".TH ENVOFS 1 \"\" \"envofs %s\" \"User Commands\"\n.nh\n.ad l\n", version())
	page.write(".SH NAME", "envofs - serve an agent's secrets, skills and logins from an encrypted pack")
	page.write(".SH SYNOPSIS", "envofs COMMAND [flags]")
	page.write(".br", mountHelperUsage)
	page.write(".SH DESCRIPTION", "envofs mounts an ENVO-PACK as a read-only view that is served from memory, "+
		"and writes none of it to disk. Results go to stdout and messages to stderr.")

	page.WriteString(".SH COMMANDS\n")
	for _, c := range listed() {
		page.command(c)
	}

	page.write(".SH FSTAB", "As mount.envofs, the program mounts the type envofs or fuse.envofs for mount(8). "+
		"The option remount refreshes. These flags of envofs mount are options too:")
	mountOptions(new(serveFlags)).VisitAll(func(flag *pflag.Flag) { page.flag("", "=", flag) })

	page.WriteString(".SH ENVIRONMENT\n")
	page.item("ENVO_KEY", "The key, unless --key-file is given.")
	page.item("ENVO_REGISTRY, ENVO_TOKEN", "The registry's URL, and the token for it.")
	page.item("CREDENTIALS_DIRECTORY", "Set by systemd. The credential envofs.key there is the key, unless ENVO_KEY is set.")
	page.item("NO_COLOR", "Turns colour and progress off.")
	page.write(`.SH "EXIT STATUS"`, "0 fine, 1 failed, 2 usage, 3 something is missing or was found. envofs run exits as its command did.")
	page.write(`.SH "SEE ALSO"`, "fusermount3(1), mount(8), systemd.mount(5)")
	return page.String()
}

func (page *manPage) command(c *command) {
	page.write(".SS", c.usage())
	page.write(".PP", strings.ToUpper(c.summary[:1])+c.summary[1:]+".")
	for paragraph := range strings.SplitSeq(c.help, "\n\n") {
		if strings.Contains("\n"+paragraph, "\n ") { // it is laid out by hand
			page.verbatim(paragraph)
		} else if paragraph != "" {
			page.write(".PP", paragraph)
		}
	}
	flags, _ := c.flags()
	flags.VisitAll(func(flag *pflag.Flag) { page.flag("--", " ", flag) })
	if c.example != "" {
		page.write(".PP", "Example:")
		page.verbatim("  " + strings.ReplaceAll(c.example, "\n", "\n  "))
	}
}

func (page *manPage) flag(dashes, separator string, flag *pflag.Flag) {
	page.item(describeFlag(dashes, separator, flag))
}

func (page *manPage) item(term, text string) {
	page.write(".TP\n.B", term)
	page.WriteString(roffText(text))
}

func (page *manPage) verbatim(text string) {
	page.write(".PP\n.EX", text)
	page.WriteString(".EE\n")
}

// write adds a macro, and the text that it applies to.
func (page *manPage) write(macro, text string) { page.WriteString(macro + "\n" + roffText(text)) }

// roffText returns lines that roff shows as they are, so that they can be pasted.
func roffText(text string) string {
	escapes := strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "…", "...", "\n.", "\n\\&.")
	return escapes.Replace("\n" + text)[1:] + "\n"
}
