package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/envofs/envofs/internal/author"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

// authoringFlags go with the commands that add a version to a store.
type authoringFlags struct {
	keyFlag
	author.Job
	base, registryURL string
	asJSON            *bool
}

func (f *authoringFlags) declare(flags *pflag.FlagSet) {
	flags.StringVarP(&f.Message, "message", "m", "", "the `TEXT` that envofs log shows for this version")
	flags.StringVar(&f.Bundle, "bundle", "", "also write the new version as one encrypted `FILE`, after the version that is in it")
	registryFlag(flags, &f.registryURL)
	f.keyFlag.declare(flags)
	f.asJSON = jsonFlag(flags)
}

// untilInterrupted is for work that has something to clean up after a signal.
func untilInterrupted() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}

func (f *authoringFlags) runJob() (*author.Result, error) {
	if f.base != author.FromStore {
		settings, configured, err := registry.Resolve(f.registryURL)
		if err != nil {
			return nil, err
		}
		if configured {
			f.Registry = new(source.InRegistry(f.Ref, settings))
		}
	}
	ctx, stop := untilInterrupted()
	defer stop()
	progress := newProgress("downloading")
	defer progress.clear()
	f.Progress = progress.update
	return f.Run(ctx)
}

func (f *authoringFlags) print(result *author.Result) error {
	sayNotes(result.Notes)
	if len(result.Missing) > 0 {
		say("required but not set: %s", message.Some(result.Missing))
	}
	if *f.asJSON {
		return printJSON(result)
	}
	printLine("packed %v v%d in %s", f.Ref, result.PackVersion, result.Dir)
	rows := [][]any{{"holds", fmt.Sprintf("%s, %s and %s, for %s",
		message.Count(result.SecretCount, "secret"), message.Count(len(result.Skills), "skill"), message.Count(len(result.Auth), "provider"), result.Harness)}}
	rows = appendRow(rows, "secret", message.Some(result.NotPlain()))
	rows = appendRow(rows, "plain", message.Some(result.Plain))
	if result.Base != nil {
		rows = append(rows, []any{"made from", result.Base})
	}
	rows = appendRow(rows, "merged with", message.Some(result.Merged))
	recaptured := func(d pack.Difference) bool { return d.Kind == pack.LoginItem && d.Change == pack.Changed }
	rows = append(rows, changeLines(slices.DeleteFunc(slices.Clone(result.Changes), recaptured))...)
	rows = appendRow(rows, "new credential", message.Some(result.Recaptured))
	return printTable(appendRow(rows, "bundle", result.Bundle))
}
