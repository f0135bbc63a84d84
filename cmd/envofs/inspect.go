package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/author"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

func inspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect [SOURCE] [flags]",
		Args:  cli.Args(0, 1),
		Short: "list what a pack holds, by name",
		Long: `Shows names and never values. A pack directory needs no key: without one that fits,
this shows what its manifest claims, which nothing authenticates.

` + sourceHelp,
		Example: "envofs inspect acme/dev\nenvofs inspect --json dev.envopack",
	}
	var f sourceFlags
	f.declare(cmd.Flags())
	asJSON := jsonFlag(cmd.Flags())
	cmd.RunE = func(_ *cobra.Command, args []string) error { return inspect(&f, optional(args), *asJSON) }
	return cmd
}

func inspect(f *sourceFlags, arg string, asJSON bool) error {
	spec, err := f.resolve(arg)
	if err != nil {
		return err
	}
	summary, err := author.Inspect(spec, f.file, peek, say)
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(struct {
			Source string `json:"source"`
			author.Summary
		}{spec.String(), summary})
	}
	return printSummary(spec, summary)
}

func printSummary(spec source.Spec, s author.Summary) error {
	rows := [][]any{{"pack", fmt.Sprintf("%s/%s v%d", s.Project, s.Environment, s.PackVersion)}, {"source", spec}}
	rows = appendRow(rows, "created", s.CreatedAt)
	rows = appendRow(rows, "author", s.Author)
	rows = appendRow(rows, "signed", signedFor(s))
	rows = appendRow(rows, "message", s.Message)
	rows = appendRow(rows, "harness", strings.Join(s.Harnesses, ", "))
	if s.Secrets == nil {
		rows = appendRow(rows, "secrets", fmt.Sprintf("%d listed; the list may hold lines of a value, so names need the key", s.SecretCount))
	}
	rows = appendRow(rows, "secrets", s.NotPlain()...)
	rows = appendRow(rows, "plain", strings.Join(s.Plain, ", "))
	rows = appendRow(rows, "bound", bindingLines(s)...)
	rows = appendRow(rows, "built", referenceLines(s, s.Secrets)...)
	if s.ContextBytes > 0 {
		rows = appendRow(rows, "context", message.Count(s.ContextBytes, "byte"))
	}
	rows = appendRow(rows, "required", strings.Join(s.Required, ", "))
	rows = appendRow(rows, "missing", strings.Join(s.Missing, ", "))
	var skills, providers []string
	for _, skill := range s.Skills {
		if skill.Kind == pack.Referenced {
			skill.Name += " (not bundled)"
		} else if s.Decrypted {
			skill.Name += fmt.Sprintf(" (%s, %s)", message.Count(skill.Files, "file"), message.Count(skill.Bytes, "byte"))
		}
		skills = append(skills, skill.Name)
	}
	for _, provider := range s.Auth {
		where := provider.EnvKey + provider.TargetPath
		if provider.Renewable {
			where += ", renewable"
		}
		providers = append(providers, fmt.Sprintf("%s (%s)", provider.Provider, where))
	}
	return printTable(appendRow(appendRow(rows, "skills", skills...), "providers", providers...))
}

// referenceLines says what those of names that refer to other variables are built from.
func referenceLines(s author.Summary, names []string) (lines []string) {
	for _, name := range names {
		if sources := s.References[name]; sources != nil {
			lines = append(lines, name+" from "+strings.Join(sources, ", "))
		}
	}
	return lines
}

func bindingLines(s author.Summary) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(s.Bound)) {
		lines = append(lines, fmt.Sprintf("%s to %v", name, s.Bound[name]))
	}
	return lines
}
