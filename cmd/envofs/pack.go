package main

import (
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/author"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/source"
)

func packCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pack PROJECT/ENV [flags]",
		Args:  cli.Args(1, 1),
		Short: "make the next version of a pack",
		Long: `Merges the newest versions of the store, a configured registry and the --bundle file,
makes the changes, and adds the result to the store. Flags that take a name or a path
may be repeated.
No flag takes a value: --set reads one from the environment, a pipe or a prompt.`,
		Example: `envofs pack acme/dev --from-env .env --skill ./skills/deploy --harness claude-code
openssl rand -hex 32 | envofs pack acme/dev --set SESSION_SECRET`,
	}
	var p packFlags
	p.declare(cmd.Flags())
	cmd.RunE = func(_ *cobra.Command, args []string) error { return p.run(args[0]) }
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
	p.Ref, err = parseRef(ref)
	if err != nil {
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
	if err := p.readValues(stdinReaders > 0); err != nil {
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

func (p *packFlags) readValues(stdinTaken bool) error {
	for _, path := range p.fromEnv {
		vars, repeated, err := author.ReadEnvFile(path)
		if err != nil {
			return err
		} else if len(repeated) > 0 {
			say("the last value counts for these repeated names: %s", message.Some(repeated))
		}
		p.Changes.Vars = append(p.Changes.Vars, vars...)
	}
	vars, err := author.ReadValues(p.Changes.Set, stdinTaken)
	p.Changes.Vars = append(p.Changes.Vars, vars...)
	return err
}
