package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/source"
)

func init() {
	register(&command{
		name: "prune", args: "[PROJECT/ENV] --keep N | --all [flags]", maxArgs: 1,
		summary: "delete old versions from the local store",
		help: `Also deletes the skills that only those versions hold. Without PROJECT/ENV it prunes
every environment. If a version is not pushed, it says so and deletes nothing,
unless --force is given. Live mounts are not disturbed.`,
		example: "envofs prune acme/dev --keep 5\nenvofs prune acme/old --all --force",
		setup: func(flags *pflag.FlagSet) func([]string) error {
			keep := flags.Int("keep", 0, "keep the newest `N` versions")
			all := flags.Bool("all", false, "keep no version")
			force := flags.Bool("force", false, "delete versions that are not pushed, too")
			asJSON := jsonFlag(flags)
			return func(args []string) error {
				if *all == flags.Changed("keep") || !*all && *keep < 1 {
					return usagef("give either --keep N, where N is 1 or more, or --all")
				}
				return prune(args, *keep, *force, *asJSON)
			}
		},
	})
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
