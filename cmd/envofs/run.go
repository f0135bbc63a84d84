package main

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/launch"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/run"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/internal/server"
	"github.com/envofs/envofs/internal/source"
)

func init() {
	register(&command{
		name: "run", args: "[SOURCE] [flags] (-- COMMAND [ARG...] | -c SCRIPT)", maxArgs: anyNumber,
		summary: "run a command with the secrets in its environment",
		help: `With SOURCE it opens the pack itself, which needs the key and no FUSE. Without, it
uses the mount at or above the current directory, which needs no key. A known agent
also gets the workdir attached, as by "envofs up", until it exits.

Values in the output become <envofs:NAME> when an agent runs this, and in CI unless
the output is a file. The exit status is the command's.

` + sourceHelp,
		example: `envofs run acme/dev -- claude
envofs run -c 'psql "$DATABASE_URL"'
envofs run --only PORT --env 'GH_TOKEN={{secret:GITHUB_TOKEN}}' -- ./deploy`,
		setup: func(flags *pflag.FlagSet) func([]string) error {
			var f runFlags
			f.declare(flags)
			return func(args []string) error { return f.run(flags, args) }
		},
	})
	register(&command{name: run.BackgroundCommand, setup: func(*pflag.FlagSet) func([]string) error {
		return func([]string) error { return run.MaskBackground() }
	}})
}

type runFlags struct {
	sourceFlags
	script               string
	selection            run.Selection
	mask, noMask, attach bool
	request              server.Request
}

func (f *runFlags) declare(flags *pflag.FlagSet) {
	flags.StringVarP(&f.script, "command", "c", "", "have /bin/sh run `SCRIPT`, in which $NAME is a secret's value")
	flags.StringSliceVar(&f.selection.Only, "only", nil, "give only the variables with these `NAMES`, separated by commas")
	flags.StringArrayVar(&f.selection.Assignments, "env", nil, "also set `NAME=VALUE`, where VALUE may hold {{secret:NAME}} (repeatable)")
	flags.BoolVar(&f.selection.Force, "force", false, "start although a required key is missing")
	flags.BoolVar(&f.mask, "mask", false, "replace values in the output, whoever runs this")
	flags.BoolVar(&f.noMask, "no-mask", false, "leave the output as it is")
	flags.BoolVar(&f.attach, "attach", false, "attach the workdir while the command runs, even if it is not a known agent")
	flags.Var(&f.request.Secrets, "secrets", "who may open the attached secret files: closed (the default), guarded or open")
	f.sourceFlags.declare(flags)
}

// split separates SOURCE, of which there is at most one, from the command.
func (f *runFlags) split(flags *pflag.FlagSet, args []string) (sources, command []string, err error) {
	sources = args
	if dash := flags.ArgsLenAtDash(); dash >= 0 {
		sources, command = args[:dash], args[dash:]
	}
	switch scripted := flags.Changed("command"); {
	case len(sources) > 1, scripted == (len(command) > 0):
		err = hint.With(usagef("give either a command after --, or a script with -c"),
			"envofs run [SOURCE] -- COMMAND, or envofs run [SOURCE] -c 'SCRIPT'")
	case f.mask && f.noMask:
		err = usagef("--mask and --no-mask contradict each other")
	case len(sources) == 0 && (f.attach || f.request.Secrets != ""):
		err = usagef("--attach and --secrets need a SOURCE")
	case scripted:
		command = run.Script(f.script)
	}
	return sources, command, err
}

func (f *runFlags) run(flags *pflag.FlagSet, args []string) error {
	sources, args, err := f.split(flags, args)
	if err != nil {
		return err
	}
	if run.HasReference(args) {
		say("{{secret:NAME}} stays as it is in arguments; write $NAME in a script, as in: envofs run -c 'command \"$NAME\"'")
	}
	agent, args, isAgent := run.Agent(args)
	f.selection.ForAgent = isAgent || f.attach
	if isAgent {
		f.request.Harnesses = []string{agent.Name}
	}
	text, visit, err := f.variables(sources, isAgent)
	if err != nil {
		return err
	}
	result, err := f.execute(args, text, visit)
	if visit != nil {
		if err := visit.Leave(); err != nil {
			_ = report(err) // the status stays the command's
		}
	}
	if failure, ok := errors.AsType[*run.StartError](err); ok {
		_ = report(err)
		return exitStatus(failure.Status())
	}
	if len(result.Masked) > 0 {
		say("masked %s in the output; the command had the real values", strings.Join(result.Masked, ", "))
	}
	failed := report(err)
	result.PassOnInterrupt()
	return cmp.Or(exitStatus(result.Status()), failed)
}

// variables returns the encoded variables, and the visit if it attached the workdir.
func (f *runFlags) variables(sources []string, isAgent bool) (*crypto.Secret, *launch.Visit, error) {
	if len(sources) == 0 {
		m, err := launch.Find("")
		if errors.Is(err, mount.ErrNone) {
			err = hint.With(err, "name a pack, as in `envofs run SOURCE -- COMMAND`, or attach one with `envofs up SOURCE`")
		}
		if err != nil {
			return nil, nil, err
		}
		text, err := m.Environ()
		return text, nil, err
	}
	spec, err := source.Resolve(sources[0], f.Options)
	if err != nil {
		return nil, nil, err
	}
	if f.attach || isAgent {
		f.request.Source = spec
		visit, err := launch.Enter(f.request, f.loadKey)
		switch {
		case err == nil:
			text, err := visit.Mount.Environ()
			if err != nil {
				return nil, nil, cmp.Or(err, visit.Leave())
			}
			return text, visit, nil
		case f.attach || !errors.Is(err, mount.ErrRefused) && mount.Check(false) == nil:
			return nil, nil, err
		}
		say("starting with the secrets only, and no skills, context or logins: %v", err)
	} else if f.request.Secrets != "" {
		return nil, nil, usagef("--secrets needs --attach, or a command that is a known agent")
	}
	text, err := f.openVariables(spec)
	return text, nil, err
}

// openVariables returns what a mount of spec would hand over.
func (f *sourceFlags) openVariables(spec source.Spec) (*crypto.Secret, error) {
	p, err := f.open(spec)
	if err != nil {
		return nil, err
	}
	return secret.Encode(p, login.Secrets(p, f.key)).Open(), nil
}

// execute returns only if it has to supervise the command, or fails.
func (f *runFlags) execute(args []string, text *crypto.Secret, visit *launch.Visit) (run.Result, error) {
	defer text.Close()
	items, err := secret.Decode(text.Bytes())
	if err != nil {
		return run.Result{}, err
	}
	items = slices.Concat(items, run.Withheld(f.key), run.Outdated(items))
	command := run.Command{Args: args}
	if command.Env, err = f.selection.Environment(os.Environ(), items); err != nil {
		return run.Result{}, err
	}

	masking := run.Masking{Stdout: f.mask, Stderr: f.mask}
	if !f.mask && !f.noMask {
		masking = run.DefaultMasking(proc.StartedByAgent())
	}
	masking.Items = items
	if visit != nil {
		for _, warning := range visit.Warnings {
			say("%s", warning)
		}
		printFindings(visit.Doctor)
	} else if !masking.Needed() {
		return run.Result{}, command.Exec()
	}
	if f.key != nil {
		f.key.Close()
	}
	return command.Supervise(masking)
}
