package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/keys"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/project"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

func initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [PROJECT/ENV | BUNDLE] [flags]",
		Args:  cli.Args(0, 1),
		Short: "write envofs.toml, which says what environment a project uses",
		Long: `Writes envofs.toml in the current directory, and approves it. Commands in this
directory and below then need no SOURCE. The file holds no value: commit it.

Without a name, the environment is called after the directory, as in shop/dev.
If the environment has members, the file gets a trust line that names them. Run init
again to add that line, or to bring it up to date after a member has left.`,
		Example: "envofs init acme/dev --harness claude-code\nenvofs init team.envopack",
	}
	flags := cmd.Flags()
	var settings project.Settings
	var key keyFlag
	flags.StringSliceVar(&settings.Harness, "harness", nil, "the `AGENTS` that the project uses, separated by commas")
	flags.StringSliceVar(&settings.Require, "require", nil, "the `NAMES` of variables that the project cannot do without")
	flags.StringVar(&settings.Registry, "registry", "", "the registry's `URL` (default: ENVO_REGISTRY, then envo's config.json)")
	flags.StringVar(&settings.Trust, "trust", "", "the trust `LINE` (default: that of the environment, if it has members and opens here)")
	key.declare(flags)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		settings.Source = optional(args)
		p, written, err := project.Init(settings, key.findTrust)
		if err != nil {
			return err
		}
		if !written {
			printLine("%s is up to date", p.Path())
			return nil
		}
		printLine("wrote %s", p.Path())
		if err := printSettings(p); err != nil {
			return err
		}
		return p.Approve()
	}
	return cmd
}

// findTrust finds none where there is no key or no pack yet, as in a new project.
func (f *keyFlag) findTrust(p project.Project) string {
	spec, err := p.Resolve("", source.Options{})
	if err != nil {
		return ""
	}
	latest, err := f.peekLatestOf(spec)
	if err == nil {
		return latest.Trust()
	}
	if !errors.Is(err, keys.ErrNone) && !errors.Is(err, source.ErrNoPack) && !errors.Is(err, registry.ErrNotFound) {
		say("no trust line is written: %v", err)
	}
	return ""
}

func allowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "allow [DIR] [flags]",
		Args:  cli.Args(0, 1),
		Short: "approve a project's envofs.toml",
		Long: `A clone could ask for your production secrets, or send your token to another
registry. So its envofs.toml counts only once you have approved it, and again after
each change. The approval holds for the repository and its worktrees. An agent
cannot give it.`,
		Example: "cat envofs.toml\nenvofs allow",
	}
	revoke := cmd.Flags().Bool("revoke", false, "take every approval of this file back")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *revoke {
			path, err := project.Revoke(optional(args))
			if err == nil {
				printLine("%s is no longer approved", path)
			}
			return err
		}
		p, err := project.Read(optional(args))
		if err != nil {
			return err
		}
		if err := p.Approve(); err != nil {
			return err
		}
		printLine("approved %s", p.Path())
		return printSettings(p)
	}
	return cmd
}

func printSettings(p project.Project) error {
	var rows [][]any
	for _, row := range p.Rows() {
		rows = append(rows, []any{row[0], row[1]})
	}
	return printTable(rows)
}

// projectFor returns the project of a command whose SOURCE or REF is arg, which may be empty.
func projectFor(arg string) (project.Project, error) {
	p, err := project.For(arg, "", reporter{})
	if errors.Is(err, project.ErrNone) {
		return p, message.WithHint(cli.Usage(err), "%s", message.HintOf(err))
	}
	return p, err
}

// refOrProject returns the ref that a command was given or, if arg is empty, that
// of the project. The project comes with it, for its registry and its trust line.
func (f *keyFlag) refOrProject(arg string) (ref pack.Ref, p project.Project, err error) {
	if arg != "" {
		ref, err = parseRef(arg)
		if err != nil {
			return ref, p, err
		}
	}
	p, err = projectFor(arg)
	if err != nil || arg != "" {
		return ref, p, err
	}
	ref, err = p.Ref(f.peek)
	return ref, p, err
}

// Confirm asks only where a person is reading the messages.
func (reporter) Confirm(p project.Project) bool {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return false
	}
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer tty.Close()
	say("%s is new or has changed, and asks for:", p.Path())
	for _, row := range p.Rows() {
		fmt.Fprintf(os.Stderr, "  %-9s %s\n", row[0], message.ForTerminal(row[1]))
	}
	fmt.Fprint(os.Stderr, "Let this repository use that? (y/N): ")
	answer, _ := bufio.NewReader(tty).ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}
