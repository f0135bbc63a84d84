package main

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/view"
)

const enterUsage = "enter [flags] COMMAND [ARG...]"

// isEnter reports whether this program is a view's .envo/enter. Started under
// the name envofs, that is envofs.
func isEnter(name string) bool {
	return filepath.Base(name) != proc.Name && filepath.Base(proc.Program()) == view.EnterFile
}

// enter is `envofs run` with the values of the view that serves this program.
func enter(args []string) error {
	flags := pflag.NewFlagSet(view.EnterFile, pflag.ContinueOnError)
	flags.SortFlags, flags.Usage = false, func() {}
	flags.SetInterspersed(false)
	var f jobFlags
	f.declare(flags)
	err := flags.Parse(args)
	if errors.Is(err, pflag.ErrHelp) {
		fmt.Printf("Usage: %s\n\nRuns a command with this environment's variables.\n\nFlags:\n%s", enterUsage, flags.FlagUsages())
		return nil
	}
	if err != nil || len(args) == 0 { // err could quote a value
		return message.WithHint(cli.Usagef("usage: %s", enterUsage), "see `enter --help`")
	}
	if err := f.complete(flags, flags.Args()); err != nil {
		return err
	}
	return conclude(f.job.Enter(proc.Program()))
}
