package main

import (
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/secret/shape"
)

// refuseSecrets stops a command line in which a secret was typed by mistake,
// before anything can store or repeat it.
func refuseSecrets(cmd *cobra.Command, args []string) error {
	texts := slices.Clone(args)
	if cmd.Name() == "run" {
		texts, _ = splitAtDash(cmd.Flags(), texts) // what follows is the command's own business
	}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Name == "command" || flag.Name == "env" { // so is a script, and --env has its own checks
			return
		}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			texts = append(texts, list.GetSlice()...)
		} else {
			texts = append(texts, flag.Value.String())
		}
	})
	if slices.ContainsFunc(texts, shape.MisplacedInArgument) {
		return message.WithHint(cli.Usagef("an argument looks like a secret value, and envofs takes none on its command line"),
			"give a name or a path there; if an agent or your shell's history has seen the value, rotate it")
	}
	return nil
}

// splitAtDash returns the arguments before "--" and those after it.
func splitAtDash(flags *pflag.FlagSet, args []string) (before, after []string) {
	if dash := flags.ArgsLenAtDash(); dash >= 0 {
		return args[:dash], args[dash:]
	}
	return args, nil
}
