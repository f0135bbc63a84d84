package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/author"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/source"
)

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "export SOURCE --format pack --output DIR [flags]",
		Args:    cli.Args(1, 1),
		Short:   "write a version as a pack directory, for envo",
		Long:    "In a pack directory the secrets stay encrypted, and the skills are plaintext.\n\n" + sourceHelp,
		Example: "envofs export acme/dev@3 --format pack --output dev-v3",
	}
	flags := cmd.Flags()
	var f sourceFlags
	format := flags.String("format", "", "the `FORMAT` to write: pack")
	output := flags.String("output", "", "the `DIR` to make; it may exist if it is empty")
	f.declare(flags)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *format != "pack" || *output == "" {
			return cli.Usagef("give --format pack and --output DIR")
		}
		return exportPack(&f, args[0], *output)
	}
	return cmd
}

func exportPack(f *sourceFlags, arg, dir string) error {
	if agent.StartedUs() {
		return message.WithHint(errors.New("export does not serve an agent"), "run it in a terminal of your own")
	}
	spec, err := source.Resolve(arg, f.Options)
	if err != nil {
		return err
	}
	p, err := f.open(spec)
	if err != nil {
		return err
	}
	ctx, stop := untilInterrupted()
	defer stop()
	if err := author.ExportDir(ctx, p, f.key, dir); err != nil {
		return err
	}
	printLine("exported %v to %s", p.Manifest, dir)
	return nil
}
