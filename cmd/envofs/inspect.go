package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/author"
	"github.com/envofs/envofs/internal/keys"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

func inspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect SOURCE [flags]",
		Args:  cli.Args(1, 1),
		Short: "list what a pack holds, by name",
		Long: `Shows names and never values. A pack directory needs no key: without one that fits,
this shows what its manifest claims, which nothing authenticates.

` + sourceHelp,
		Example: "envofs inspect acme/dev\nenvofs inspect --json dev.envopack",
	}
	flags := cmd.Flags()
	var f sourceFlags
	f.declare(flags)
	asJSON := jsonFlag(flags)
	cmd.RunE = func(_ *cobra.Command, args []string) error { return inspect(&f, args[0], *asJSON) }
	return cmd
}

func inspect(f *sourceFlags, arg string, asJSON bool) error {
	spec, err := source.Resolve(arg, f.Options)
	if err != nil {
		return err
	}
	summary, err := summarise(f, spec)
	if err != nil {
		return err
	} else if asJSON {
		return printJSON(struct {
			Source string `json:"source"`
			author.Summary
		}{spec.String(), summary})
	}
	return printSummary(spec, summary)
}

func summarise(f *sourceFlags, spec source.Spec) (author.Summary, error) {
	dir, err := spec.PlainDir()
	if err != nil {
		return author.Summary{}, err
	}
	keyOptional := f.file == "" && dir != ""
	var noKey error
	if keyOptional {
		f.key, noKey = keys.LoadQuietly()
	}
	if noKey == nil {
		p, err := f.peek(spec)
		if err == nil {
			return author.Describe(p), nil
		} else if !keyOptional || !errors.Is(err, crypto.ErrMismatch) {
			return author.Summary{}, err
		}
		noKey = err
	}
	manifest, err := pack.ReadManifest(dir)
	if err != nil {
		return author.Summary{}, fmt.Errorf("cannot open %v: %w", spec, err)
	}
	say("showing only what the manifest claims: %v", noKey)
	return author.DescribeManifest(manifest), nil
}

func printSummary(spec source.Spec, s author.Summary) error {
	rows := [][]any{{"pack", fmt.Sprintf("%s/%s v%d", s.Project, s.Environment, s.PackVersion)}, {"source", spec}}
	rows = appendRow(rows, "created", s.CreatedAt)
	rows = appendRow(rows, "author", s.Author)
	rows = appendRow(rows, "message", s.Message)
	rows = appendRow(rows, "harness", s.Harness)
	if s.Secrets == nil {
		rows = appendRow(rows, "secrets", fmt.Sprintf("%d listed; the list may hold lines of a value, so names need the key", s.SecretCount))
	}
	rows = appendRow(rows, "secrets", s.NotPlain()...)
	rows = appendRow(rows, "plain", strings.Join(s.Plain, ", "))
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

// appendRow adds a row for each value that is not empty, and labels the first.
func appendRow(rows [][]any, label string, values ...string) [][]any {
	for _, value := range values {
		if value != "" {
			rows, label = append(rows, []any{label, value}), ""
		}
	}
	return rows
}
