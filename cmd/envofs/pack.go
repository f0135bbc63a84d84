package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/author"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/project"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

func packCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pack [PROJECT/ENV] [flags]",
		Args:  cli.Args(0, 1),
		Short: "make the next version of a pack",
		Long: `Merges the newest versions of the store, a configured registry and the --bundle file,
makes the changes, and adds the result to the store. Flags that take a name or a path
may be repeated.
No flag takes a value: --set reads one from the environment, a pipe or a prompt.

` + projectHelp,
		Example: `envofs pack acme/dev --from-env .env --skill ./skills/deploy --harness claude-code
openssl rand -hex 32 | envofs pack acme/dev --set SESSION_SECRET`,
	}
	var p packFlags
	p.declare(cmd.Flags())
	cmd.RunE = func(_ *cobra.Command, args []string) error { return p.run(optional(args)) }
	return cmd
}

type packFlags struct {
	authoringFlags
	fromEnv  []string
	storeDir string
}

func (p *packFlags) declare(flags *pflag.FlagSet) {
	c := &p.Changes
	list := func(values *[]string, name, usage string) { flags.StringArrayVar(values, name, nil, usage) }
	list(&p.fromEnv, "from-env", "set each variable of an env `FILE`, or of stdin if that is \"-\"")
	list(&c.Set, "set", "set the secret `NAME`")
	list(&c.Unset, "unset", "remove the secret `NAME`")
	list(&c.Plain, "plain", "mark `NAME` as no secret: it is not masked, and a skill may hold its value")
	list(&c.DropPlain, "drop-plain", "mark `NAME` as a secret, even if it looks like configuration")
	list(&c.Bind, "bind", "give commands a stand-in for a secret, and send its value only to that host: `NAME=HOST[:PORT]`")
	list(&c.DropBind, "drop-bind", "give commands the value of the bound secret `NAME` again")
	list(&c.Require, "require", "have the doctor fail while `NAME` is missing")
	list(&c.DropRequire, "drop-require", "stop requiring `NAME`")
	list(&c.Skill, "skill", "bundle `DIR` as a skill, in place of any with its name")
	list(&c.SkillRef, "skill-ref", "list the skill `NAME` without bundling it")
	list(&c.DropSkill, "drop-skill", "remove the skill `NAME`")
	list(&c.Auth, "auth", "capture the credential of `PROVIDER[=PATH]`, now and in every later version")
	flags.BoolVar(&c.Renewable, "renewable", false,
		"with --auth, take the refresh token too. Use a login made for the purpose: renewing it elsewhere logs out the machine it came from")
	list(&c.DropAuth, "drop-auth", "remove the credential of `PROVIDER`")
	flags.BoolVar(&c.KeepAuth, "keep-auth", false, "carry the credentials over as they are, on a machine without those logins")
	flags.StringVar(&c.Harness, "harness", "", "the `AGENT` that the pack is for (a first version's default: "+author.DefaultHarness+")")
	flags.StringVar(&p.storeDir, "store", "", "keep the versions as pack directories in `DIR`/PROJECT/ENV, with their skills in plaintext")
	flags.StringVar(&p.base, "base", "", "start from this `PLACE` alone: \"store\" calls no registry, and \"registry\" drops what is not pushed")
	preferFlag(flags, &p.Prefer)
	p.authoringFlags.declare(flags)
}

func (p *packFlags) run(ref string) (err error) {
	if err := p.aimAt(ref); err != nil {
		return err
	}
	if err := checkPrefer(p.Prefer); err != nil {
		return err
	}
	if err := p.Changes.Check(); err != nil {
		return cli.Usage(err)
	}
	stdinReaders := 0
	for _, path := range append([]string{p.file}, p.fromEnv...) {
		if path == "-" {
			stdinReaders++
		}
	}
	switch {
	case stdinReaders > 1:
		return cli.Usagef("only one of --key-file and --from-env can read standard input")
	case p.base != "" && p.base != author.FromStore && p.base != author.FromRegistry:
		return cli.Usagef(`--base takes "store" or "registry"`)
	}
	p.Store, p.OnlyPublished = source.StoreAt(p.storeDir), p.base == author.FromRegistry
	p.Key, err = p.loadKey()
	if err != nil {
		return err
	}
	if err := p.Changes.ReadInput(p.fromEnv, stdinReaders > 0, say); err != nil {
		return err
	}
	result, err := p.runJob()
	if err != nil {
		return err
	}
	for _, name := range p.Changes.Set {
		if os.Getenv(name) != "" && !slices.Contains(result.Added, name) && !slices.Contains(result.Changed, name) {
			say("%s is as it was: its value came from the environment, and `env -u %[1]s envofs pack …` asks for another", name)
		}
	}
	return p.print(result)
}

// authoringFlags go with the commands that add a version to a store.
type authoringFlags struct {
	keyFlag
	author.Job
	project           project.Project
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

// aimAt settles where the new version goes. If arg is empty, that is the project's
// environment, and its bundle file if it has one.
func (f *authoringFlags) aimAt(arg string) (err error) {
	f.Ref, f.project, err = f.refOrProject(arg)
	if err != nil {
		return err
	}
	f.registryURL = cmp.Or(f.registryURL, f.project.Registry)
	if arg == "" {
		f.Bundle = cmp.Or(f.Bundle, f.project.Bundle())
	}
	return nil
}

// untilInterrupted is for work that has something to clean up after a signal.
func untilInterrupted() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}

func (f *authoringFlags) runJob() (*author.Result, error) {
	if f.base != author.FromStore {
		if err := f.ConsultRegistry(f.registryURL); err != nil {
			return nil, err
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
	rows = appendRow(rows, "bound", bindingLines(result.Summary)...)
	if result.Base != nil {
		rows = append(rows, []any{"made from", result.Base})
	}
	rows = appendRow(rows, "merged with", message.Some(result.Merged))
	recaptured := func(d pack.Difference) bool { return d.Kind == pack.LoginItem && d.Change == pack.Changed }
	rows = append(rows, changeLines(slices.DeleteFunc(slices.Clone(result.Changes), recaptured))...)
	rows = appendRow(rows, "new credential", message.Some(result.Recaptured))
	return printTable(appendRow(rows, "bundle", result.Bundle))
}
