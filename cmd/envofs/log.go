package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/envofs/envofs/internal/author"
	"github.com/envofs/envofs/internal/source"
)

func init() {
	register(&command{
		name: "log", args: "[PROJECT/ENV] [flags]", maxArgs: 1,
		summary: "list the stored versions, with who changed what",
		help:    "Lists the versions in the local store, newest first, with names and never values.\nWithout PROJECT/ENV it lists every environment.",
		example: "envofs log acme/dev",
		setup: func(flags *pflag.FlagSet) func([]string) error {
			var f keyFlag
			f.declare(flags)
			asJSON := jsonFlag(flags)
			return func(args []string) error { return printLog(&f, args, *asJSON) }
		},
	})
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
