package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/author"
	"github.com/envofs/envofs/internal/project"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/internal/source"
)

func pushCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "push [SOURCE] [--ref PROJECT/ENV] [flags]",
		Args:  cli.Args(0, 1),
		Short: "publish a pack to a registry, which sees only ciphertext",
		Long: `SOURCE is a pack directory, an environment directory, a bundle file, or
PROJECT/ENVIRONMENT in the local store. The token is ENVO_TOKEN, or the one in
envo's config.json.

If the registry's version has moved on, push merges the two into a new version. It
stops if both changed the same thing, or if no common version can be shown.

` + projectHelp,
		Example: "envofs pack acme/prod --set STRIPE_SECRET_KEY\nenvofs push acme/prod",
	}
	flags := cmd.Flags()
	var f pushFlags
	flags.StringVar(&f.ref, "ref", "", "publish as `PROJECT/ENV` (default: the pack's own name)")
	preferFlag(flags, &f.Prefer)
	flags.BoolVar(&f.Force, "force", false, "publish this content as the next version, undoing whatever else the registry's has")
	f.declare(flags)
	registryFlag(flags, &f.registryURL)
	trustFlag(flags, &f.trust)
	disputedFlag(flags, &f.Disputed)
	f.asJSON = jsonFlag(flags)
	cmd.RunE = func(_ *cobra.Command, args []string) error { return f.push(optional(args)) }
	return cmd
}

type pushFlags struct {
	keyFlag
	author.Push
	ref, registryURL, trust string
	asJSON                  *bool
}

func (f *pushFlags) push(arg string) (err error) {
	if f.ref != "" {
		f.Ref, err = parseRef(f.ref)
		if err != nil {
			return err
		}
	}
	if err := checkPrefer(f.Prefer); err != nil {
		return err
	}
	if f.Force && f.Prefer != "" {
		return cli.Usagef("--force merges nothing, so it does not go with --prefer")
	}
	p, err := projectFor(arg)
	if err != nil {
		return err
	}
	f.Source, err = p.Resolve(arg, source.Options{Local: true, Trust: f.trust})
	if err != nil {
		return err
	}
	f.Registry, err = registry.Required(cmp.Or(f.registryURL, p.Registry))
	if err != nil {
		return err
	}
	f.Key, err = f.loadKey()
	if err != nil {
		return err
	}
	progress := newProgress("pushing")
	f.Progress = progress.update
	receipt, err := f.Run(context.Background())
	progress.clear()
	if err != nil {
		return err
	}
	return f.print(receipt)
}

func (f *pushFlags) print(r *author.Receipt) error {
	sayNotes(r.Notes)
	if *f.asJSON {
		return printJSON(r)
	}
	if r.Outcome == author.UpToDate {
		printLine("nothing to push: %s has %s v%d, which includes v%d from %v", r.Registry, r.Ref, r.PackVersion, r.SourceVersion, f.Source)
		return nil
	}
	printLine("pushed %s v%d to %s (%d bytes, encrypted), from %v", r.Ref, r.PackVersion, r.Registry, r.Bytes, f.Source)
	rows := changeLines(r.Changes)
	if r.Outcome != author.Pushed {
		rows = append([][]any{{r.Outcome, fmt.Sprintf("v%d, on top of the registry's latest version", r.SourceVersion)}}, rows...)
	}
	return printTable(rows)
}

func whoamiCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "whoami [flags]",
		Args:    cli.Args(0, 0),
		Short:   "ask the registry whose token this is, and what it may do",
		Long:    "The token is ENVO_TOKEN, or the one in envo's config.json.",
		Example: "envofs whoami --registry https://registry.example.com",
	}
	flags := cmd.Flags()
	var url string
	registryFlag(flags, &url)
	asJSON := jsonFlag(flags)
	cmd.RunE = func(*cobra.Command, []string) error { return whoami(url, *asJSON) }
	return cmd
}

func whoami(url string, asJSON bool) error {
	if url == "" && project.Locate("") != "" {
		p, err := projectFor("")
		if err != nil {
			return err
		}
		url = p.Registry
	}
	settings, err := registry.Required(url)
	if err != nil {
		return err
	}
	client, err := registry.New(settings)
	if err != nil {
		return err
	}
	who, err := client.Whoami(context.Background())
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(struct {
			Registry string `json:"registry"`
			registry.Identity
		}{client.URL(), who})
	}
	for _, row := range [][2]string{
		{"registry", client.URL()}, {"kind", who.Kind}, {"name", who.Name}, {"email", who.Email},
		{"scope", who.Scope}, {"only", who.Only}, {"expires", who.ExpiresAt},
	} {
		if row[1] != "" {
			printLine("%-9s %.200s", row[0], row[1])
		}
	}
	return nil
}
