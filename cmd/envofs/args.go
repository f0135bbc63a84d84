package main

import (
	"errors"
	"slices"

	"github.com/spf13/pflag"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/secret/shape"
)

// parse is flags.Parse for a command line in which a secret may have been typed
// by mistake. That is refused before anything can store or repeat it.
func parse(flags *pflag.FlagSet, args []string) error {
	var texts []string
	err := flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		// A script is the command's own business, and --env has its own checks.
		if flag.Name != "command" && flag.Name != "env" {
			texts = append(texts, value)
		}
		return flags.Set(flag.Name, value)
	})
	positional := flags.Args()
	if dash := flags.ArgsLenAtDash(); dash >= 0 && flags.Lookup("command") != nil {
		positional = positional[:dash]
	}
	unknown, _ := errors.AsType[*pflag.NotExistError](err)
	switch {
	case slices.ContainsFunc(append(texts, positional...), shape.MisplacedInArgument):
		return message.WithHint(errors.New("an argument looks like a secret value, and envofs takes none on its command line"),
			"give a name or a path there; if an agent or your shell's history has seen the value, rotate it")
	case errors.As(err, new(*pflag.InvalidSyntaxError)), unknown != nil && len(unknown.GetSpecifiedShortnames()) > 1:
		return errors.New(`an argument starts with "-" and is no flag`) // pflag would quote it
	}
	return err
}
