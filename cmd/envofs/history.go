package main

import (
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

// parseRef does not repeat its argument, which after `--set NAME value` is a value.
func parseRef(text string) (pack.Ref, error) {
	ref, err := pack.ParseRef(text)
	if err != nil {
		return ref, cli.Usagef(`the pack's name is PROJECT/ENV, each part made of letters, digits, ".", "_" and "-"`)
	}
	return ref, nil
}

// storedRefs returns the ref that a command was given or, without one, every ref
// of the local store.
func storedRefs(args []string) ([]pack.Ref, error) {
	if len(args) == 0 {
		return source.LocalStore().Refs()
	}
	ref, err := parseRef(args[0])
	return []pack.Ref{ref}, err
}

func preferFlag(flags *pflag.FlagSet, side *pack.Side) {
	flags.StringVar((*string)(side), "prefer", "", "where both sides of a merge changed one thing, take this `SIDE`: \"ours\" or \"theirs\"")
}

func checkPrefer(side pack.Side) error {
	if side != "" && side != pack.Ours && side != pack.Theirs {
		return cli.Usagef(`--prefer takes "ours" or "theirs"`)
	}
	return nil
}

// changeLines returns rows of names for each kind of change, the variables first.
func changeLines(differences []pack.Difference) (lines [][]any) {
	for _, change := range []pack.Change{pack.Added, pack.Changed, pack.Removed} {
		var variables, others []string
		for _, d := range differences {
			if d.Change == change && d.Kind == pack.VariableItem {
				variables = append(variables, d.Name)
			} else if d.Change == change {
				others = append(others, d.String())
			}
		}
		if change == pack.Added {
			lines = appendRow(lines, string(change), message.Some(variables), message.Some(others))
		} else { // what may be lost is named in full
			lines = appendRow(lines, string(change), strings.Join(variables, ", "), strings.Join(others, ", "))
		}
	}
	return lines
}

// localTime shows a manifest's time to the minute.
func localTime(createdAt string) string {
	created, err := time.Parse(time.RFC3339, createdAt)
	if err != nil {
		return "at no known time"
	}
	return created.Local().Format("2006-01-02 15:04")
}

func sayNotes(notes []string) {
	for _, note := range notes {
		say("%s", note)
	}
}
