package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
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
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if cmd.Flags().Changed("from") && p.from == "" || cmd.Flags().Changed("context") && p.input.ContextFile == "" {
			return cli.Usagef("--from and --context cannot be empty")
		}
		p.input.Command = commandLine(cmd, args)
		if p.mine {
			return p.runMine(optional(args))
		}
		return p.run(optional(args))
	}
	return cmd
}

type packFlags struct {
	authoringFlags
	input author.Input
	from  string
	only  []string
	mine  bool
}

// commandLine returns a command for a hint to repeat. It leaves out the env files,
// and the message, which has not been searched for secrets yet.
func commandLine(cmd *cobra.Command, args []string) string {
	words := append([]string{"envofs", cmd.Name()}, args...)
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		list, isList := flag.Value.(pflag.SliceValue)
		switch {
		case flag.Name == "from-env" || flag.Name == "message":
		case flag.Value.Type() == "bool":
			words = append(words, "--"+flag.Name)
		case isList:
			for _, value := range list.GetSlice() {
				words = append(words, "--"+flag.Name, value)
			}
		default:
			words = append(words, "--"+flag.Name, flag.Value.String())
		}
	})
	for i, word := range words {
		words[i] = message.ForShell(word)
	}
	return strings.Join(words, " ")
}

func (p *packFlags) declare(flags *pflag.FlagSet) {
	c := &p.Changes
	list := func(values *[]string, name, usage string) { flags.StringArrayVar(values, name, nil, usage) }
	list(&p.input.EnvFiles, "from-env", "set each variable of an env `FILE`, or of stdin if that is \"-\"")
	flags.BoolVar(&p.input.Literal, "literal", false, "with --from-env, take \"$\" and backticks as text, and refuse no placeholder")
	flags.StringVar(&p.from, "from", "", "copy the variables, skills and context of another `SOURCE`")
	flags.StringSliceVar(&p.only, "only", nil, "with --from, copy only the variables and skills of these `NAMES`, separated by commas")
	list(&c.Set, "set", "set the secret `NAME`")
	list(&c.Unset, "unset", "remove the secret `NAME`")
	flags.BoolVar(&p.mine, "mine", false, "change the variables for this machine alone: they are laid over the pack, and never pushed")
	list(&c.Plain, "plain", "mark `NAME` as no secret: it is not masked, and a skill may hold its value")
	list(&c.DropPlain, "drop-plain", "mark `NAME` as a secret, even if it looks like configuration")
	list(&c.Bind, "bind", "give commands a stand-in for a secret, and send its value only to that host: `NAME=HOST[:PORT]`")
	list(&c.DropBind, "drop-bind", "give commands the value of the bound secret `NAME` again")
	list(&c.Require, "require", "have the doctor fail while `NAME` is missing")
	list(&c.DropRequire, "drop-require", "stop requiring `NAME`")
	list(&c.Skill, "skill", "bundle `DIR` as a skill, or each skill in it, in place of any with that name")
	list(&c.SkillRef, "skill-ref", "list the skill `NAME` without bundling it")
	list(&c.DropSkill, "drop-skill", "remove the skill `NAME`")
	flags.StringVar(&p.input.ContextFile, "context", "", "give agents the team's instructions in `FILE`, along with ENVIRONMENT.md")
	flags.BoolVar(&c.DropContext, "drop-context", false, "remove the team's instructions")
	list(&c.Auth, "auth", "capture the credential of `PROVIDER[=PATH]`, now and in every later version")
	flags.BoolVar(&c.Renewable, "renewable", false,
		"with --auth, take the refresh token too. Use a login made for the purpose: renewing it elsewhere logs out the machine it came from")
	list(&c.DropAuth, "drop-auth", "remove the credential of `PROVIDER`")
	flags.BoolVar(&c.KeepAuth, "keep-auth", false, "carry the credentials over as they are, on a machine without those logins")
	flags.StringSliceVar(&c.Harness, "harness", nil, "the `AGENTS` that the pack is for, separated by commas (a first version's default: "+author.DefaultHarness+")")
	p.declareStart(flags)
	p.authoringFlags.declare(flags)
}

func (p *packFlags) run(ref string) (err error) {
	if err := p.aimAt(ref); err != nil {
		return err
	}
	if err := p.check(); err != nil {
		return err
	}
	if err := p.chooseStart(); err != nil {
		return err
	}
	if p.from != "" {
		p.Changes.From, err = p.openCopy()
		if err != nil {
			return err
		}
	}
	if err := p.Changes.ReadInput(p.input, say); err != nil {
		return err
	}
	result, err := p.runJob()
	if err != nil {
		return err
	}
	for _, name := range p.Changes.Set {
		if os.Getenv(name) != "" && !slices.Contains(result.Added, name) && !slices.Contains(result.Changed, name) {
			say("%s is as it was; `env -u %[1]s envofs pack …` asks for another value than the environment's", name)
		}
	}
	return p.print(result)
}

// check finds the mistakes in the command line, and notes whether stdin is taken.
func (p *packFlags) check() error {
	if err := p.Changes.Check(); err != nil {
		return cli.Usage(err)
	}
	stdinReaders := 0
	for _, path := range append([]string{p.file, p.input.ContextFile}, p.input.EnvFiles...) {
		if path == "-" {
			stdinReaders++
		}
	}
	p.input.StdinTaken = stdinReaders > 0
	switch {
	case stdinReaders > 1:
		return cli.Usagef("only one of --key-file, --from-env and --context can read standard input")
	case p.input.Literal && len(p.input.EnvFiles) == 0:
		return cli.Usagef("--literal goes with --from-env")
	case p.only != nil && (p.from == "" || len(p.only) == 0):
		return cli.Usagef("--only takes names, and goes with --from")
	case p.input.ContextFile != "" && p.Changes.DropContext:
		return cli.Usagef("choose one of --context and --drop-context")
	}
	return nil
}

// openCopy opens the source of --from. --trust is about the environment that it is copied to.
func (p *packFlags) openCopy() (*author.Copy, error) {
	spec, err := resolve(p.from, source.Options{Registry: p.registryURL})
	if err != nil {
		return nil, err
	}
	copied, err := author.OpenCopy(context.Background(), spec, p.Key, p.only)
	if err != nil {
		return nil, err
	}
	sayFirstSight(copied.FirstSight, copied.Pack)
	return copied, nil
}

// authoringFlags go with the commands that add a version to a store.
type authoringFlags struct {
	keyFlag
	author.Job
	project                     project.Project
	forProject                  bool // the version is one of the project's environment
	base, registryURL, storeDir string
	asJSON                      *bool
}

func (f *authoringFlags) declare(flags *pflag.FlagSet) {
	flags.StringVarP(&f.Message, "message", "m", "", "the `TEXT` that envofs log shows for this version")
	flags.StringVar(&f.Bundle, "bundle", "", "also write the new version as one encrypted `FILE`, after the version that is in it")
	registryFlag(flags, &f.registryURL)
	trustFlag(flags, &f.Trust)
	disputedFlag(flags, &f.Disputed)
	f.keyFlag.declare(flags)
	f.asJSON = jsonFlag(flags)
}

// declareStart adds the flags that say which versions a change is made to.
func (f *authoringFlags) declareStart(flags *pflag.FlagSet) {
	flags.StringVar(&f.storeDir, "store", "", "keep the versions as pack directories in `DIR`/PROJECT/ENV, with their skills in plaintext")
	flags.StringVar(&f.base, "base", "", "start from this `PLACE` alone: \"store\" calls no registry, and \"registry\" drops what is not pushed")
	preferFlag(flags, &f.Prefer)
}

// chooseStart acts on the flags of declareStart, and loads the key.
func (f *authoringFlags) chooseStart() (err error) {
	if err := checkPrefer(f.Prefer); err != nil {
		return err
	}
	if f.base != "" && f.base != author.FromStore && f.base != author.FromRegistry {
		return cli.Usagef(`--base takes "store" or "registry"`)
	}
	f.Store, f.OnlyPublished = source.StoreAt(f.storeDir), f.base == author.FromRegistry
	f.Key, err = f.loadKey()
	return err
}

// aimAt gives the job the environment that arg names or, if that is empty, the project's.
func (f *authoringFlags) aimAt(arg string) (err error) {
	f.Ref, f.project, err = f.refOrProject(arg)
	if err != nil {
		return err
	}
	f.registryURL = cmp.Or(f.registryURL, f.project.Registry)
	f.forProject = f.InProject(f.project, arg, f.peek, say)
	return nil
}

// untilInterrupted is for work that has something to clean up after a signal.
func untilInterrupted() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}

func (f *authoringFlags) findRegistry() error {
	if f.base == author.FromStore {
		return nil
	}
	return f.ConsultRegistry(f.registryURL)
}

func (f *authoringFlags) runJob() (*author.Result, error) {
	if err := f.findRegistry(); err != nil {
		return nil, err
	}
	ctx, stop := untilInterrupted()
	defer stop()
	progress := newProgress("packing")
	defer progress.clear()
	f.Progress = progress.update
	return f.Run(ctx)
}

func holdings(s author.Summary) string {
	counts := message.Count(s.SecretCount-len(s.Plain), "secret")
	if len(s.Plain) > 0 {
		counts += ", " + message.Count(len(s.Plain), "plain variable")
	}
	return fmt.Sprintf("%s, %s and %s, for %s", counts,
		message.Count(len(s.Skills), "skill"), message.Count(len(s.Auth), "provider"), strings.Join(s.Harnesses, ", "))
}

func (f *authoringFlags) print(result *author.Result) error {
	sayNotes(result.Notes)
	f.SayWhatHides(result, say)
	if len(result.Missing) > 0 {
		say("required but not set: %s", message.Some(result.Missing))
	}
	if *f.asJSON {
		return printJSON(result)
	}
	printLine("packed %v v%d in %s", f.Ref, result.PackVersion, result.Dir)
	rows := [][]any{{"holds", holdings(result.Summary)}}
	rows = appendRow(rows, "secret", message.Some(result.NotPlain()))
	rows = appendRow(rows, "plain", message.Some(result.Plain))
	rows = appendRow(rows, "bound", bindingLines(result.Summary)...)
	rows = appendRow(rows, "built", referenceLines(result.Summary, slices.Concat(result.Added, result.Changed))...)
	rows = appendRow(rows, "signed", signedFor(result.Summary))
	if result.Base != nil {
		rows = append(rows, []any{"made from", result.Base})
	}
	rows = appendRow(rows, "merged with", message.Some(result.Merged))
	recaptured := func(d pack.Difference) bool { return d.Kind == pack.LoginItem && d.Change == pack.Changed }
	rows = append(rows, changeLines(slices.DeleteFunc(slices.Clone(result.Changes), recaptured))...)
	rows = appendRow(rows, "new credential", message.Some(result.Recaptured))
	return printTable(appendRow(rows, "bundle", result.Bundle))
}
