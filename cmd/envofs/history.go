package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/author"
	"github.com/envofs/envofs/internal/launch"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

func lsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls [flags]",
		Args:    cli.Args(0, 0),
		Short:   "list the environments in the local store, and where each is up",
		Long:    "Needs no key. A version counts as pushed once this machine has seen it, or one made\nfrom it, in a registry.",
		Example: "envofs ls\nenvofs ls --json",
	}
	asJSON := jsonFlag(cmd.Flags())
	cmd.RunE = func(*cobra.Command, []string) error { return listStore(*asJSON) }
	return cmd
}

func listStore(asJSON bool) error {
	listed, err := launch.Environments(say)
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(listed)
	}
	if len(listed) == 0 {
		say("the local store is empty; `envofs pack PROJECT/ENV --from-env FILE` makes a first version")
		return nil
	}
	rows := [][]any{{"ENVIRONMENT", "VERSIONS", "NEWEST MADE", "NOT PUSHED", "UP IN"}}
	for _, e := range listed {
		unpushed := slices.DeleteFunc(slices.Clone(e.Versions), func(v source.StoredVersion) bool { return v.Pushed })
		row := []any{e.Ref, versionRanges(e.Versions), localTime(e.Versions[len(e.Versions)-1].CreatedAt), versionRanges(unpushed), "-"}
		if len(e.Up) == 0 {
			rows = append(rows, row)
		}
		for _, place := range e.Up {
			row[4] = fmt.Sprintf("%s (v%d)", place.Dir, place.PackVersion)
			rows = append(rows, row)
			row = []any{"", "", "", "", ""}
		}
	}
	return printTable(rows)
}

// versionRanges returns text such as "v1-v4, v7", or "-" for no version.
func versionRanges(versions []source.StoredVersion) string {
	var ranges []string
	for len(versions) > 0 {
		first, length := versions[0].PackVersion, 1
		for length < len(versions) && versions[length].PackVersion == first+length {
			length++
		}
		text := fmt.Sprint("v", first)
		if length > 1 {
			text += fmt.Sprint("-v", first+length-1)
		}
		ranges = append(ranges, text)
		versions = versions[length:]
	}
	if len(ranges) == 0 {
		return "-"
	}
	return strings.Join(ranges, ", ")
}

func logCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "log [PROJECT/ENV] [flags]",
		Args:    cli.Args(0, 1),
		Short:   "list the stored versions, with who changed what",
		Long:    "Lists the versions in the local store, newest first, with names and never values.\nWithout PROJECT/ENV it lists the environment of the nearest envofs.toml or, where\nthere is none, every environment.",
		Example: "envofs log acme/dev",
	}
	var f keyFlag
	f.declare(cmd.Flags())
	asJSON := jsonFlag(cmd.Flags())
	cmd.RunE = func(_ *cobra.Command, args []string) error { return printLog(&f, args, *asJSON) }
	return cmd
}

func printLog(f *keyFlag, args []string, asJSON bool) error {
	refs, every, err := f.storedRefs(optional(args))
	if err != nil {
		return err
	}
	entries := []author.LogEntry{}
	for _, ref := range refs {
		key, err := f.loadKey()
		if err != nil {
			return err
		}
		progress := newProgress("reading the versions")
		more, err := author.Log(context.Background(), ref, key)
		progress.clear()
		if err != nil && !every {
			return err
		}
		if err != nil && !errors.Is(err, source.ErrNoPack) {
			say("%v", err) // another environment may have another key
			continue
		}
		entries = append(entries, more...)
	}
	if asJSON {
		return printJSON(entries)
	}
	if len(refs) == 0 {
		say("the local store is empty")
	}
	for i, entry := range entries {
		if i > 0 {
			fmt.Println()
		}
		printLogEntry(entry)
	}
	return nil
}

func printLogEntry(e author.LogEntry) {
	title := fmt.Sprintf("%s@%d  %s", e.Ref, e.PackVersion, localTime(e.CreatedAt))
	if e.Author != "" {
		title += "  " + e.Author
	}
	if e.Signed {
		title += " (signed)"
	}
	if e.Pushed {
		title += "  (pushed)"
	}
	printLine("%s", title)
	for line := range strings.Lines(e.Message + e.Error) {
		printLine("  %s", strings.TrimSuffix(line, "\n"))
	}
	for _, line := range changeLines(e.Changes) {
		printLine("  %-8s %s", line...)
	}
}

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "diff SOURCE SOURCE [flags]",
		Args:    cli.Args(2, 2),
		Short:   "list the names and skill files that differ between two packs",
		Long:    "Says what it takes to get from the first pack to the second, and shows no value.\n\n" + sourceHelp,
		Example: "envofs diff acme/dev@3 acme/dev@4\nenvofs diff acme/dev team.envopack",
	}
	var f sourceFlags
	f.declare(cmd.Flags())
	asJSON := jsonFlag(cmd.Flags())
	cmd.RunE = func(_ *cobra.Command, args []string) error { return diff(&f, args, *asJSON) }
	return cmd
}

type diffSide struct {
	Source      string `json:"source"`
	PackVersion int    `json:"packVersion"`
}

func diff(f *sourceFlags, args []string, asJSON bool) error {
	var packs [2]*pack.Pack
	var sides [2]diffSide
	for i, arg := range args {
		// --ref is for whichever of the two is a bundle that was saved from a registry.
		p, err := projectFor(arg)
		if err != nil {
			return err
		}
		spec, err := p.Resolve(arg, source.Options{Registry: f.Registry, Trust: f.Trust})
		if err != nil {
			return err
		}
		packs[i], err = f.peek(spec)
		if errors.Is(err, pack.ErrBound) && f.Ref != "" {
			spec, err = p.Resolve(arg, f.Options)
			if err == nil {
				packs[i], err = f.peek(spec)
			}
		}
		if err != nil {
			return err
		}
		sides[i] = diffSide{spec.String(), packs[i].Manifest.PackVersion}
	}
	differences, err := author.Diff(packs[0], packs[1])
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(struct {
			From        diffSide            `json:"from"`
			To          diffSide            `json:"to"`
			Differences []author.Difference `json:"differences"`
		}{sides[0], sides[1], differences})
	}
	if len(differences) == 0 {
		say("%v and %v have the same content", packs[0].Manifest, packs[1].Manifest)
	}
	for _, d := range differences {
		printLine("%-8s %v", d.Change, d)
		for _, file := range d.Files {
			printLine("  %-8s %s", file.Change, file.Path)
		}
	}
	return nil
}

func rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback [PROJECT/ENV]@N [flags]",
		Args:  cli.Args(1, 1),
		Short: "make a new version with the content of an earlier one",
		Long: `The new version follows the latest one, so mounts move to it as to any other. If it
undoes several versions, and with their other changes a rotation or a binding, this
stops and names those. Like pack, it uploads nothing: envofs push publishes it.

` + projectHelp,
		Example: "envofs log acme/dev\nenvofs rollback acme/dev@3 --keep-secrets -m 'the new skill breaks deploys'",
	}
	flags := cmd.Flags()
	var f authoringFlags
	f.declare(flags)
	flags.StringVar(&f.base, "base", "", "with the `PLACE` \"store\", do not call the registry")
	keep := flags.Bool("keep-secrets", false, "leave the secrets, logins and bindings as they are now")
	old := flags.Bool("old-secrets", false, "bring back those of version N, also if they were rotated since")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		switch {
		case *keep && *old:
			return cli.Usagef("choose one of --keep-secrets and --old-secrets")
		case *keep:
			f.Secrets = author.CurrentSecrets
		case *old:
			f.Secrets = author.OldSecrets
		}
		return rollback(&f, args[0])
	}
	return cmd
}

func rollback(f *authoringFlags, arg string) error {
	errNoVersion := cli.Usagef("name the version to go back to as PROJECT/ENV@N, such as acme/dev@3, or in a project as @3")
	ref, number, numbered := strings.Cut(arg, "@")
	switch {
	case !numbered:
		return errNoVersion
	case f.base != "" && f.base != author.FromStore:
		return cli.Usagef(`--base takes "store"`)
	}
	if err := f.aimAt(ref); err != nil {
		return err
	}
	spec, err := source.ParseStored(f.Ref.String() + "@" + number)
	if err != nil {
		return errNoVersion
	}
	f.Key, err = f.loadKey()
	if err != nil {
		return err
	}
	if err := f.RollBackTo(context.Background(), spec); err != nil {
		return err
	}
	result, err := f.runJob()
	if err != nil {
		return err
	}
	if f.Registry != nil {
		say("`envofs push %v` publishes v%d", f.Ref, result.PackVersion)
	}
	return f.print(result)
}

func pruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune [PROJECT/ENV] --keep N | --all [flags]",
		Args:  cli.Args(0, 1),
		Short: "delete old versions from the local store",
		Long: `Also deletes the skills that only those versions hold. Without PROJECT/ENV it prunes
the environment of the nearest envofs.toml or, where there is none, every environment.
If a version is not pushed, it says so and deletes nothing, unless --force is given.
Live mounts are not disturbed.`,
		Example: "envofs prune acme/dev --keep 5\nenvofs prune acme/old --all --force",
	}
	flags := cmd.Flags()
	keep := flags.Int("keep", 0, "keep the newest `N` versions")
	all := flags.Bool("all", false, "keep no version")
	force := flags.Bool("force", false, "delete versions that are not pushed, too")
	asJSON := jsonFlag(flags)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		keepsSome := flags.Changed("keep")
		if *all == keepsSome || keepsSome && *keep < 1 {
			return cli.Usagef("give either --keep N, where N is 1 or more, or --all")
		}
		return prune(args, *keep, *force, *asJSON)
	}
	return cmd
}

func prune(args []string, keep int, force, asJSON bool) error {
	refs, _, err := new(keyFlag).storedRefs(optional(args))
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
