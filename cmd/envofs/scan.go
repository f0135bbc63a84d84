package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/keys"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/run"
	"github.com/envofs/envofs/internal/scan"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/internal/xdg"
)

func init() {
	register(&command{
		name: "scan", args: "SOURCE [PATH...] [flags]", minArgs: 1, maxArgs: anyNumber,
		summary: "find a pack's values where they have leaked",
		help: `Searches files, directories or stdin ("-"), and without a PATH the folders where
agents keep their transcripts. It prints names and places, never a value, and exits
with 3 if it finds any. It also finds values that are escaped for JSON or a URL, or
in base64.

` + sourceHelp,
		example: "envofs scan acme/dev\ngit log -p | envofs scan acme/dev -",
		setup: func(flags *pflag.FlagSet) func([]string) error {
			var f sourceFlags
			f.declare(flags)
			asJSON := jsonFlag(flags)
			return func(args []string) error {
				if f.file == "-" && slices.Contains(args[1:], "-") {
					return usagef("stdin cannot be both the key and the text to search")
				}
				scanner, err := newScanner(&f, args[0])
				if err != nil {
					return err
				}
				defer scanner.Close()
				scanPaths(scanner, args[1:])
				return printScan(scanner.Report, *asJSON)
			}
		},
	})
}

func newScanner(f *sourceFlags, arg string) (*scan.Scanner, error) {
	spec, err := source.Resolve(arg, f.Options)
	if err != nil {
		return nil, err
	}
	text, err := f.openVariables(spec)
	if err != nil {
		return nil, err
	}
	defer text.Close()
	items, err := secret.Decode(text.Bytes())
	if err != nil {
		return nil, err
	}
	scanner := scan.New(secret.Secrets(append(items, run.Withheld(f.key)...)))
	scanner.Expect(run.TokenName, filepath.Join(xdg.Envo(), "config.json"))
	for _, place := range append(keys.PlaintextCopies(f.key), f.file) {
		scanner.Expect(run.KeyName, place)
	}
	for _, provider := range harness.Providers {
		if provider.Path != "" {
			scanner.Expect(provider.Name, xdg.Expand(provider.Path))
		}
	}
	table, _ := mount.ReadTable() // a system without one has no mounts
	for _, m := range table {
		scanner.Mounts = append(scanner.Mounts, m.Point)
	}
	return scanner, nil
}

func scanPaths(scanner *scan.Scanner, paths []string) {
	if len(paths) == 0 {
		// People move these folders, or parts of them, and leave a link.
		if paths, scanner.FollowLinks = scan.Transcripts(), true; len(paths) == 0 {
			say("no known agent keeps transcripts here; name a PATH to search")
		}
	}
	for _, path := range paths {
		if path == "-" {
			scanner.Stream("stdin", os.Stdin)
		} else {
			scanner.Path(path)
		}
	}
}

func printScan(r scan.Report, asJSON bool) error {
	if asJSON {
		if err := printJSON(r); err != nil {
			return err
		}
	} else {
		printScanLines(r)
	}
	switch {
	case len(r.Findings) > 0:
		_ = report(hint.With(fmt.Errorf("found %s", strings.Join(r.Names(), ", ")),
			"rotate first, since what was sent cannot be taken back; then clean these places, and put the new values in with `envofs pack`"))
		return exitMissing
	case len(r.Unreadable) > 0:
		return errors.New("found nothing, but could not read everything")
	case !asJSON:
		say("found nothing; files searched: %d", r.Files)
	}
	return nil
}

func printScanLines(r scan.Report) {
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
		say("too short to look for: %s", strings.Join(r.TooShort, ", "))
	}
}
