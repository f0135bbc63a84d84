package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/secret"
)

func scanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scan [SOURCE [PATH...]] [flags]",
		Args:  cli.Args(0, math.MaxInt),
		Short: "find a pack's values where they have leaked",
		Long: `Searches files, directories or stdin ("-"), and without a PATH the folders where
agents keep their transcripts. It prints names and places, never a value, and exits
with 3 if it finds any. It also finds parts of values, and values that are quoted,
wrapped, escaped for JSON or a URL, or in base64.

` + sourceHelp,
		Example: "envofs scan acme/dev\ngit log -p | envofs scan acme/dev -",
	}
	var f sourceFlags
	f.declare(cmd.Flags())
	asJSON := jsonFlag(cmd.Flags())
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		paths := args[min(1, len(args)):]
		if f.file == "-" && slices.Contains(paths, "-") {
			return cli.Usagef("stdin cannot be both the key and the text to search")
		}
		p, err := f.openArg(optional(args))
		if err != nil {
			return err
		}
		scanner := secret.NewScanner(p, f.key, f.file)
		defer scanner.Close()
		scanPaths(scanner, paths)
		return printScan(scanner.Report, *asJSON)
	}
	return cmd
}

func scanPaths(scanner *secret.Scanner, paths []string) {
	if len(paths) == 0 {
		progress := newProgress("searching")
		searched := scanner.Transcripts()
		progress.clear()
		if !searched {
			say("no known agent keeps transcripts here; name a PATH to search")
		}
	}
	for _, path := range paths {
		if path == "-" {
			scanner.Stream("stdin", os.Stdin)
		} else {
			progress := newProgress("searching")
			scanner.Path(path)
			progress.clear()
		}
	}
}

func printScan(r secret.Report, asJSON bool) error {
	if asJSON {
		if err := printJSON(r); err != nil {
			return err
		}
	} else {
		printScanLines(r)
	}
	switch {
	case len(r.Findings) > 0:
		_ = report(message.WithHint(fmt.Errorf("found %s", strings.Join(r.Names(), ", ")),
			"rotate first, since what was sent cannot be taken back; then clean these places, and put the new values in with `envofs pack`"))
		return cli.ExitMissing
	case len(r.Unreadable) > 0:
		return errors.New("found nothing, but could not read everything")
	case !asJSON:
		say("found nothing; files searched: %d", r.Files)
	}
	return nil
}

func printScanLines(r secret.Report) {
	for _, f := range r.Findings {
		if f.Binary {
			printLine("%s: byte %d: %s", f.Path, f.Offset, f.Name)
		} else {
			printLine("%s:%d: %s", f.Path, f.Line, f.Name)
		}
	}
	for _, omission := range r.Unreadable {
		say("cannot read %s: %s", omission.Path, omission.Reason)
	}
	const most = 3
	for _, omission := range r.Skipped[:min(most, len(r.Skipped))] {
		say("skipped %s: %s", omission.Path, omission.Reason)
	}
	if len(r.Skipped) > most {
		say("skipped %d more, which --json lists", len(r.Skipped)-most)
	}
	if len(r.TooShort) > 0 {
		say("too short to find without its name beside it: %s", strings.Join(r.TooShort, ", "))
	}
}
