package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/author"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "diff SOURCE SOURCE [flags]",
		Args:    cli.Args(2, 2),
		Short:   "list the names and skill files that differ between two packs",
		Long:    "Says what it takes to get from the first pack to the second, and shows no value.\n\n" + sourceHelp,
		Example: "envofs diff acme/dev@3 acme/dev@4\nenvofs diff acme/dev team.envopack",
	}
	flags := cmd.Flags()
	var f sourceFlags
	f.declare(flags)
	asJSON := jsonFlag(flags)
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
		spec, err := source.Resolve(arg, source.Options{Registry: f.Registry})
		if err != nil {
			return err
		}
		packs[i], err = f.peek(spec)
		if errors.Is(err, pack.ErrBound) && f.Ref != "" {
			spec, err = source.Resolve(arg, f.Options)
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
