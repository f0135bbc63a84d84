package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/agent"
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
	rows = appendRow(rows, "message", s.Message)
	rows = appendRow(rows, "harness", s.Harness)
	if s.Secrets == nil {
		rows = appendRow(rows, "secrets", fmt.Sprintf("%d listed; the list may hold lines of a value, so names need the key", s.SecretCount))
	}
	rows = appendRow(rows, "secrets", s.NotPlain()...)
	rows = appendRow(rows, "plain", strings.Join(s.Plain, ", "))
	rows = appendRow(rows, "bound", bindingLines(s)...)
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

func bindingLines(s author.Summary) (lines []string) {
	for _, name := range s.Secrets {
		if hosts, bound := s.Bound[name]; bound {
			lines = append(lines, fmt.Sprintf("%s to %v", name, hosts))
		}
	}
	return lines
}

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "export SOURCE --format pack --output DIR [flags]",
		Args:    cli.Args(1, 1),
		Short:   "write a version as a pack directory, for envo",
		Long:    "In a pack directory the secrets stay encrypted, and the skills are plaintext.\n\n" + sourceHelp,
		Example: "envofs export acme/dev@3 --format pack --output dev-v3",
	}
	flags := cmd.Flags()
	var f sourceFlags
	format := flags.String("format", "", "the `FORMAT` to write: pack")
	output := flags.String("output", "", "the `DIR` to make; it may exist if it is empty")
	f.declare(flags)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *format != "pack" || *output == "" {
			return cli.Usagef("give --format pack and --output DIR")
		}
		return exportPack(&f, args[0], *output)
	}
	return cmd
}

func exportPack(f *sourceFlags, arg, dir string) error {
	if agent.StartedUs() {
		return message.WithHint(errors.New("export does not serve an agent"), "run it in a terminal of your own")
	}
	p, err := f.openArg(arg)
	if err != nil {
		return err
	}
	ctx, stop := untilInterrupted()
	defer stop()
	if err := author.ExportDir(ctx, p, f.key, dir); err != nil {
		return err
	}
	printLine("exported %v to %s", p.Manifest, dir)
	return nil
}
