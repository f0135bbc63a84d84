package main

import (
	"errors"
	"math"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/run"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/internal/supervise"
)

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [SOURCE] [flags] (-- COMMAND [ARG...] | -c SCRIPT)",
		Args:  cli.Args(0, math.MaxInt),
		Short: "run a command with the secrets in its environment",
		Long: `With SOURCE it opens the pack itself, which needs the key and no FUSE. Without, it
uses the mount at or above the current directory, which needs no key, or else the
source that envofs.toml names.

An agent gets no secrets but those for its model. Each shell command that it starts
gets them, and has its output masked. With SOURCE the workdir is attached, as by
"envofs up", until the agent exits.

Values in the output become <envofs:NAME> when an agent runs this, and in CI unless
stdout has a file to itself. The exit status is the command's.

` + sourceHelp,
		Example: `envofs run -- claude
envofs run acme/dev -c 'psql "$DATABASE_URL"'
envofs run --only PORT --env 'GH_TOKEN={{secret:GITHUB_TOKEN}}' -- ./deploy`,
	}
	flags := cmd.Flags()
	var f runFlags
	f.declare(flags)
	cmd.RunE = func(_ *cobra.Command, args []string) error { return f.run(flags, args) }
	return cmd
}

// jobFlags are shared by run and .envo/enter.
type jobFlags struct {
	job          run.Job
	script       string
	mask, noMask bool
}

func (f *jobFlags) declare(flags *pflag.FlagSet) {
	j := &f.job
	flags.StringVarP(&f.script, "command", "c", "", "have /bin/sh run `SCRIPT`, in which $NAME is a secret's value")
	flags.StringSliceVar(&j.Only, "only", nil, "give only the variables with these `NAMES`, separated by commas")
	flags.StringSliceVar(&j.Keep, "keep", nil, "let the inherited variables with these `NAMES` win over the pack's")
	flags.StringArrayVar(&j.Assignments, "env", nil, "also set `NAME=VALUE`, where VALUE may hold {{secret:NAME}} (repeatable)")
	flags.BoolVar(&j.Agent, "agent", false, "treat the command as an agent, even if it is not a known one")
	flags.StringSliceVar(&j.Give, "give", nil, "put these secrets' `NAMES` in the agent's own environment too, for its hooks and MCP servers")
	flags.BoolVar(&j.Force, "force", false, "start although a required key is missing")
	flags.BoolVar(&f.mask, "mask", false, "replace values in the output, whoever runs this")
	flags.BoolVar(&f.noMask, "no-mask", false, "leave the output as it is; an agent must not use this, since its model would get the values")
}

var errNoCommand = cli.Usagef("give either a command after --, or a script with -c")

// complete gives the job its command, which is words or the script of -c.
func (f *jobFlags) complete(flags *pflag.FlagSet, words []string) error {
	scripted := flags.Changed("command")
	switch {
	case scripted == (len(words) > 0):
		return errNoCommand
	case f.mask && f.noMask:
		return cli.Usagef("--mask and --no-mask contradict each other")
	case f.mask:
		f.job.Mask = run.MaskAlways
	case f.noMask:
		f.job.Mask = run.MaskNever
	}
	f.job.Args, f.job.Report = words, reporter{}
	if scripted {
		f.job.Args = supervise.Script(f.script)
	}
	return nil
}

type runFlags struct {
	jobFlags
	source sourceFlags
}

func (f *runFlags) declare(flags *pflag.FlagSet) {
	f.jobFlags.declare(flags)
	flags.BoolVar(&f.job.Attach, "attach", false, "attach the workdir while the command runs, even if it is no agent")
	flags.Var(&f.job.Secrets, "secrets", "who may open the attached secret files: closed (the default), guarded or open")
	f.source.declare(flags)
}

func (f *runFlags) run(flags *pflag.FlagSet, args []string) error {
	sources, words := splitAtDash(flags, args)
	err := f.complete(flags, words)
	if len(sources) > 1 || errors.Is(err, errNoCommand) {
		return message.WithHint(errNoCommand, "envofs run [SOURCE] -- COMMAND, or envofs run [SOURCE] -c 'SCRIPT'")
	}
	if err != nil {
		return err
	}
	f.job.Key, f.job.Open = f.source.loadKey, f.source.open
	f.job.ProjectSource = func() (source.Spec, error) { return f.source.resolve("") }
	if len(sources) == 1 {
		spec, err := f.source.resolve(sources[0])
		if err != nil {
			return err
		}
		f.job.Source = &spec
	}
	return conclude(f.job.Run())
}

// conclude reports how a job ended, and returns the status to exit with.
func conclude(result supervise.Result, err error) error {
	if failure, ok := errors.AsType[*supervise.StartError](err); ok {
		_ = report(err)
		return cli.ExitStatus(failure.Status())
	}
	switch {
	case errors.Is(err, run.ErrIncomplete):
		return cli.ExitMissing
	case errors.Is(err, run.ErrNoAgent):
		return cli.Usagef("--give needs an agent, and --secrets needs --attach or an agent; --agent treats any command as one")
	case len(result.Masked) > 0:
		say("masked %s in the output; the command had the real values", strings.Join(result.Masked, ", "))
	}
	failed := report(err)
	result.PassOnInterrupt()
	if status := result.Status(); status != 0 {
		return cli.ExitStatus(status)
	}
	return failed
}

// A reporter prints a job's messages.
type reporter struct{}

func (reporter) Say(format string, args ...any) { say(format, args...) }

func (reporter) Error(err error) { _ = report(err) }

func (reporter) Findings(checks []doctor.Check) { printFindings(doctor.Report{Checks: checks}) }
