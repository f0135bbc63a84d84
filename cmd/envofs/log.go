package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/author"
	"github.com/envofs/envofs/internal/source"
)

func logCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "log [PROJECT/ENV] [flags]",
		Args:    cli.Args(0, 1),
		Short:   "list the stored versions, with who changed what",
		Long:    "Lists the versions in the local store, newest first, with names and never values.\nWithout PROJECT/ENV it lists every environment.",
		Example: "envofs log acme/dev",
	}
	flags := cmd.Flags()
	var f keyFlag
	f.declare(flags)
	asJSON := jsonFlag(flags)
	cmd.RunE = func(_ *cobra.Command, args []string) error { return printLog(&f, args, *asJSON) }
	return cmd
}

func printLog(f *keyFlag, args []string, asJSON bool) error {
	refs, err := storedRefs(args)
	if err != nil {
		return err
	}
	entries := []author.LogEntry{}
	for _, ref := range refs {
		key, err := f.loadKey()
		if err != nil {
			return err
		}
		more, err := author.Log(context.Background(), ref, key)
		if err != nil && len(args) > 0 {
			return err
		} else if err != nil && !errors.Is(err, source.ErrNoPack) {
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
	for i, e := range entries {
		if i > 0 {
			fmt.Println()
		}
		title := []string{fmt.Sprintf("%s@%d", e.Ref, e.PackVersion), localTime(e.CreatedAt)}
		if e.Author != "" {
			title = append(title, e.Author)
		}
		if e.Pushed {
			title = append(title, "(pushed)")
		}
		printLine("%s", strings.Join(title, "  "))
		for line := range strings.Lines(e.Message + e.Error) {
			printLine("  %s", strings.TrimSuffix(line, "\n"))
		}
		for _, line := range changeLines(e.Changes) {
			printLine("  %-8s %s", line...)
		}
	}
	return nil
}
