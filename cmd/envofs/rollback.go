package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/author"
	"github.com/envofs/envofs/internal/source"
)

func rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback PROJECT/ENV@N [flags]",
		Args:  cli.Args(1, 1),
		Short: "make a new version with the content of an earlier one",
		Long: `The new version follows the latest one, so mounts move to it as to any other. It has
the secrets of version N, also those that have been rotated since. Like pack, this
uploads nothing: envofs push publishes it.`,
		Example: "envofs log acme/dev\nenvofs rollback acme/dev@3 -m 'the new skill breaks deploys'",
	}
	flags := cmd.Flags()
	var f authoringFlags
	f.declare(flags)
	flags.StringVar(&f.base, "base", "", "with the `PLACE` \"store\", do not call the registry")
	cmd.RunE = func(_ *cobra.Command, args []string) error { return rollback(&f, args[0]) }
	return cmd
}

func rollback(f *authoringFlags, arg string) error {
	spec, err := source.ParseStored(arg)
	switch {
	case err != nil || spec.Number == 0:
		return cli.Usagef("name the version to go back to as PROJECT/ENV@N, such as acme/dev@3")
	case f.base != "" && f.base != author.FromStore:
		return cli.Usagef(`--base takes "store"`)
	}
	f.Ref, f.Store = spec.Ref, source.LocalStore()
	f.Message = cmp.Or(f.Message, fmt.Sprintf("roll back to v%d", spec.Number))
	f.Key, err = f.loadKey()
	if err != nil {
		return err
	}
	offer, err := source.Open(context.Background(), spec, f.Key, nil)
	if err != nil {
		return err
	}
	f.Restore = offer.Pack
	result, err := f.runJob()
	if err != nil {
		return err
	}
	if f.Registry != nil {
		say("`envofs push %v` publishes v%d", f.Ref, result.PackVersion)
	}
	return f.print(result)
}
