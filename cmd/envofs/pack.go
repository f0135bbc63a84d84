package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/envofs/envofs/internal/author"
	"github.com/envofs/envofs/internal/english"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/internal/store"
	"github.com/envofs/envofs/pack"
)

func init() {
	register(&command{
		name: "pack", args: "PROJECT/ENV [flags]", minArgs: 1, maxArgs: 1,
		summary: "make the next version of a pack",
		help: `Merges the changes into the newest version, from the store or a configured registry,
and adds the result to the store. Flags that take a name or a path may be repeated.
No flag takes a value: --set reads one from the environment, a pipe or a prompt.`,
		example: `envofs pack acme/dev --from-env .env --skill ./skills/deploy --harness claude-code
openssl rand -hex 32 | envofs pack acme/dev --set SESSION_SECRET`,
		setup: func(flags *pflag.FlagSet) func([]string) error {
			var p packFlags
			p.declare(flags)
			return func(args []string) error { return p.run(args[0]) }
		},
	})
}

type packFlags struct {
	keyFlag
	author.Job
	fromEnv        []string
	base, registry string
	asJSON         *bool
}

func (p *packFlags) declare(flags *pflag.FlagSet) {
	c := &p.Changes
	list := func(values *[]string, name, usage string) { flags.StringArrayVar(values, name, nil, usage) }
	list(&p.fromEnv, "from-env", "set each variable of an env `FILE`, or of stdin if that is \"-\"")
	list(&c.Set, "set", "set the secret `NAME`")
	list(&c.Unset, "unset", "remove the secret `NAME`")
	list(&c.Plain, "plain", "mark `NAME` as no secret: it is not masked, and a skill may hold its value")
	list(&c.DropPlain, "drop-plain", "treat `NAME` as a secret again")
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
	flags.StringVar(&p.Store, "store", "", "keep the versions in `DIR`/PROJECT/ENV, not in the local store")
	flags.StringVar(&p.Bundle, "bundle", "", "also write the new version as one encrypted `FILE`")
	flags.StringVar(&p.base, "base", "", "start from this `PLACE`, \"store\" or \"registry\", even if the other is newer")
	registryFlag(flags, &p.registry)
	p.keyFlag.declare(flags)
	p.asJSON = jsonFlag(flags)
}

func (p *packFlags) run(ref string) (err error) {
	if p.Ref, err = pack.ParseRef(ref); err != nil {
		// After `--set NAME value`, err would quote the value.
		return usagef(`the pack's name is PROJECT/ENV, each part made of letters, digits, ".", "_" and "-"`)
	}
	if err := p.Changes.Check(); err != nil {
		return usageError{err}
	}
	stdinReaders := 0
	for _, path := range append([]string{p.file}, p.fromEnv...) {
		if path == "-" {
			stdinReaders++
		}
	}
	switch {
	case stdinReaders > 1:
		return usagef("only one of --key-file and --from-env can read standard input")
	case p.base != "" && p.base != author.FromStore && p.base != author.FromRegistry:
		return usagef(`--base takes "store" or "registry"`)
	}
	p.Store, p.PreferPublished = cmp.Or(p.Store, store.Root()), p.base == author.FromRegistry
	if p.Key, err = p.loadKey(); err != nil {
		return err
	}
	if err := p.readValues(stdinReaders > 0); err != nil {
		return err
	}

	// From here an interrupt has something to clean up.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := p.consultRegistry(ctx); err != nil {
		return err
	}
	result, err := p.Run(ctx)
	if err != nil {
		return err
	}
	return p.print(result)
}

func (p *packFlags) readValues(stdinTaken bool) error {
	for _, path := range p.fromEnv {
		vars, repeated, err := author.ReadEnvFile(path)
		if err != nil {
			return err
		} else if len(repeated) > 0 {
			say("the last value counts for these repeated names: %s", english.Some(repeated))
		}
		p.Changes.Vars = append(p.Changes.Vars, vars...)
	}
	vars, err := author.ReadValues(p.Changes.Set, stdinTaken)
	p.Changes.Vars = append(p.Changes.Vars, vars...)
	return err
}

func (p *packFlags) consultRegistry(ctx context.Context) error {
	if p.base == author.FromStore {
		return nil
	}
	settings, configured, err := registry.Resolve(p.registry)
	if err == nil && configured {
		progress := newProgress("downloading")
		defer progress.clear()
		spec := source.Spec{Kind: source.Registry, Ref: p.Ref, Registry: settings}
		p.Published, err = author.Published(ctx, source.Loader{Spec: spec, Key: p.Key, Progress: progress.update})
	}
	if err == nil && p.PreferPublished && p.Published == nil {
		return errors.New("--base registry: no registry is configured, or it has no " + p.Ref.String())
	}
	return err
}

func (p *packFlags) print(result *author.Result) error {
	if len(result.Missing) > 0 {
		say("required but not set: %s", english.Some(result.Missing))
	}
	for _, name := range p.Changes.Set {
		if os.Getenv(name) != "" && !slices.Contains(result.Added, name) && !slices.Contains(result.Changed, name) {
			say("%s is as it was: its value came from the environment, and `env -u %[1]s envofs pack …` asks for another", name)
		}
	}
	if *p.asJSON {
		return printJSON(result)
	}
	printLine("packed %v v%d in %s", p.Ref, result.PackVersion, result.Dir)
	rows := [][]any{{"holds", fmt.Sprintf("%s, %s and %s, for %s",
		english.Count(result.SecretCount, "secret"), english.Count(len(result.Skills), "skill"), english.Count(len(result.Auth), "provider"), result.Harness)}}
	if base := result.Base; base != nil {
		rows = append(rows, []any{"made from", fmt.Sprintf("v%d in the %s", base.PackVersion, base.From)})
	}
	rows = appendRow(rows, "added", english.Some(result.Added))
	rows = appendRow(rows, "changed", english.Some(result.Changed))
	rows = appendRow(rows, "removed", english.Some(result.Removed))
	rows = appendRow(rows, "new credential", english.Some(result.Recaptured))
	return printTable(appendRow(rows, "bundle", result.Bundle))
}
