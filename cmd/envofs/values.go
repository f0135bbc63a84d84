package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/author"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/envfile"
)

func (f *sourceFlags) opener(arg string) author.Opener {
	return func() (*pack.Pack, error) { return f.openArg(arg) }
}

func getCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "get [SOURCE] NAME [flags]",
		Args:    cli.Args(1, 2),
		Short:   "print the value of one variable",
		Long:    "Prints exactly the value, and adds a line end only on a terminal. It does not serve an agent.\n\n" + sourceHelp,
		Example: "envofs get acme/dev DATABASE_URL\nenvofs get STRIPE_KEY | gh secret set STRIPE_KEY",
	}
	var f sourceFlags
	f.declare(cmd.Flags())
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		arg, name := optional(args[:len(args)-1]), args[len(args)-1]
		if !envfile.ValidName(name) {
			return cli.Usagef(`the last argument is a variable's name, made of letters, digits, "_", "." and "-"`)
		}
		if err := author.Get(f.opener(arg), name, os.Stdout); err != nil {
			return err
		}
		if term.IsTerminal(int(os.Stdout.Fd())) {
			fmt.Println()
		}
		return nil
	}
	return cmd
}

func editCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "edit [PROJECT/ENV] [flags]",
		Args:  cli.Args(0, 1),
		Short: "change variables in your editor",
		Long: `Opens all variables in $VISUAL or $EDITOR, and makes the next version with what you
change. The text stays in memory: the editor runs with an empty home there, so it has
none of your settings or plugins. It does not serve an agent.

` + projectHelp,
		Example: "envofs edit acme/dev\nVISUAL=nano envofs edit -m 'move to the new database'",
	}
	var f authoringFlags
	f.declareStart(cmd.Flags())
	f.declare(cmd.Flags())
	cmd.RunE = func(_ *cobra.Command, args []string) error { return edit(&f, optional(args)) }
	return cmd
}

func edit(f *authoringFlags, arg string) error {
	prepare := func() error {
		if err := f.aimAt(arg); err != nil {
			return err
		}
		if err := f.chooseStart(); err != nil {
			return err
		}
		return f.findRegistry()
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	result, err := f.Edit(ctx, prepare, func(problem error) { _ = cli.Report("envofs", problem) }) // the edit goes on
	if err != nil {
		return err
	}
	if result == nil {
		say("no variable has changed, so there is no new version")
		return nil
	}
	return f.print(result)
}

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export [SOURCE] --format dotenv|json|shell|pack [flags]",
		Args:  cli.Args(0, 1),
		Short: "write all variables in plaintext, or a version as a pack directory",
		Long: `dotenv, json and shell give every variable with its value. pack writes a directory for
envo, in which the secrets stay encrypted and the skills are plaintext. It does not serve
an agent.

` + sourceHelp,
		Example: "envofs export acme/dev --format dotenv --output .env\nenvofs export acme/dev@3 --format pack --output dev-v3",
	}
	flags := cmd.Flags()
	var f sourceFlags
	format := flags.String("format", "", "the `FORMAT` to write: dotenv, json, shell or pack")
	output := flags.String("output", "", "the `PATH` of a new file in place of stdout or, for a pack, of a new or empty directory")
	f.declare(flags)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *output == "-" {
			*output = ""
		}
		if textFormat, known := author.TextFormatNamed(*format); known {
			return author.ExportText(f.opener(optional(args)), textFormat, *output, say)
		}
		if *format != "pack" || *output == "" {
			return cli.Usagef("give --format dotenv, json or shell, or --format pack and --output DIR")
		}
		return exportPack(&f, optional(args), *output)
	}
	return cmd
}

func exportPack(f *sourceFlags, arg, dir string) error {
	ctx, stop := untilInterrupted()
	defer stop()
	p, err := author.ExportDir(ctx, f.opener(arg), f.loadKey, dir)
	if err != nil {
		return err
	}
	printLine("exported %v to %s", p.Manifest, dir)
	return nil
}
