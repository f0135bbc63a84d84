package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/source"
)

func pruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune [PROJECT/ENV] --keep N | --all [flags]",
		Args:  cli.Args(0, 1),
		Short: "delete old versions from the local store",
		Long: `Also deletes the skills that only those versions hold. Without PROJECT/ENV it prunes
every environment. If a version is not pushed, it says so and deletes nothing,
unless --force is given. Live mounts are not disturbed.`,
		Example: "envofs prune acme/dev --keep 5\nenvofs prune acme/old --all --force",
	}
	flags := cmd.Flags()
	keep := flags.Int("keep", 0, "keep the newest `N` versions")
	all := flags.Bool("all", false, "keep no version")
	force := flags.Bool("force", false, "delete versions that are not pushed, too")
	asJSON := jsonFlag(flags)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *all == flags.Changed("keep") || !*all && *keep < 1 {
			return cli.Usagef("give either --keep N, where N is 1 or more, or --all")
		}
		return prune(args, *keep, *force, *asJSON)
	}
	return cmd
}

func prune(args []string, keep int, force, asJSON bool) error {
	refs, err := storedRefs(args)
	if err != nil {
		return err
	}
	pruned, err := source.LocalStore().Prune(context.Background(), refs, keep, force)
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(pruned)
	}
	printLine("deleted %s and %s", message.Count(len(pruned.Versions), "version"), message.Count(pruned.Skills, "skill"))
	rows := appendRow(nil, "versions", message.Some(pruned.Versions))
	return printTable(appendRow(rows, "not pushed", message.Some(pruned.Unpushed)))
}
