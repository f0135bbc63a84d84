// Package cli is what envofs and envofs-registry share: how cobra is set up, and
// how an error is reported.
//
// The errors of cobra and pflag quote the argument that they refuse, which may be
// a secret typed in the wrong place. This package words them without it.
package cli

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/envofs/envofs/internal/message"
)

// Execute runs the command below root that args name.
func Execute(root *cobra.Command, args []string) error {
	cobra.EnableCommandSorting = false
	root.SilenceErrors, root.SilenceUsage = true, true
	root.CompletionOptions.DisableDefaultCmd = true
	root.SetFlagErrorFunc(flagError)
	showSwitchesPlainly(root)
	root.InitDefaultHelpCmd()
	prepare(root)
	root.SetArgs(args)
	cmd, err := root.ExecuteC()
	if isUsage(err) && message.HintOf(err) == "" {
		return message.WithHint(err, "see `%s --help`", cmd.CommandPath())
	}
	return err
}

func prepare(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	cmd.DisableFlagsInUseLine = true
	if cmd.Example != "" {
		cmd.Example = "  " + strings.ReplaceAll(cmd.Example, "\n", "\n  ")
	}
	switch {
	case cmd.HasSubCommands():
		cmd.Args, cmd.RunE = cobra.ArbitraryArgs, requireCommand
		cmd.InitDefaultHelpFlag()
		cmd.Flags().SetInterspersed(false) // an unknown command is a mistake even with --help after it
	case cmd.Name() == "help":
		cmd.Args, cmd.Short = requireTopic, "describe a command"
	}
	for _, sub := range cmd.Commands() {
		prepare(sub)
	}
}

// showSwitchesPlainly has help show --json, where pflag would show --json[=true|false].
func showSwitchesPlainly(root *cobra.Command) {
	usage := root.UsageFunc()
	root.SetUsageFunc(func(cmd *cobra.Command) error {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Value.Type() == "bool" {
				flag.Value = struct{ pflag.Value }{flag.Value} // hides the method IsBoolFlag
			}
		})
		return usage(cmd)
	})
}

// requireCommand runs when args name none of the commands below parent.
func requireCommand(parent *cobra.Command, args []string) error {
	if len(args) > 0 {
		return noSuchCommand(parent)
	}
	fmt.Fprint(os.Stderr, parent.UsageString())
	return ExitUsage
}

func requireTopic(help *cobra.Command, args []string) error {
	topic, rest, err := help.Root().Find(args)
	if err != nil || len(rest) > 0 {
		return noSuchCommand(topic)
	}
	return nil
}

func noSuchCommand(parent *cobra.Command) error {
	return message.WithHint(Usagef("there is no such command"), "`%s --help` lists them", parent.CommandPath())
}

// Args accepts from least to most arguments.
func Args(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return Usagef("usage: %s", cmd.UseLine())
		}
		return nil
	}
}

func flagError(_ *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return Usagef("the value of --%s is invalid: %w", invalid.GetFlag().Name, whyInvalid(invalid))
	}
	unknown, isUnknown := errors.AsType[*pflag.NotExistError](err)
	if isUnknown && looksLikeFlag(unknown) || errors.As(err, new(*pflag.ValueRequiredError)) {
		return Usage(err)
	}
	return Usagef(`an argument starts with "-" and is no flag`)
}

// whyInvalid leaves out the value, which Go's parsers quote. Our own flag types do not.
func whyInvalid(invalid *pflag.InvalidValueError) error {
	if number, ok := errors.AsType[*strconv.NumError](invalid); ok {
		return number.Err
	}
	if invalid.GetFlag().Value.Type() == "duration" {
		return errors.New("give a duration such as 30s or 5m")
	}
	return invalid.Unwrap()
}

// looksLikeFlag tells a mistyped flag from a value that starts with a dash.
func looksLikeFlag(unknown *pflag.NotExistError) bool {
	if letters := unknown.GetSpecifiedShortnames(); letters != "" {
		return len(letters) == 1
	}
	const longest = 20
	name := unknown.GetSpecifiedName()
	return len(name) <= longest && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz-") == ""
}
