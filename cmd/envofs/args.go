package main

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/mask"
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
	case slices.ContainsFunc(append(texts, positional...), misplacedSecret):
		return hint.With(errors.New("an argument looks like a secret value, and envofs takes none on its command line"),
			"give a name or a path there; if an agent or your shell's history has seen the value, rotate it")
	case errors.As(err, new(*pflag.InvalidSyntaxError)), unknown != nil && len(unknown.GetSpecifiedShortnames()) > 1:
		return errors.New(`an argument starts with "-" and is no flag`) // pflag would quote it
	}
	return err
}

func misplacedSecret(arg string) bool {
	switch {
	case strings.ContainsAny(arg, "\n\""): // the content of a key or login file, unless a path has that name
		_, err := os.Lstat(arg)
		return err != nil && (strings.Contains(arg, `":`) || mask.LooksLikeCredential(arg))
	case len(arg) < 16, !strings.ContainsAny(arg, "0123456789@"), strings.Contains(arg, "/") && !strings.Contains(arg, "@"):
		return false // a name or a path, even one such as sk-learn-pipelines
	}
	_, err := os.Lstat(arg)
	return err != nil && mask.LooksLikeCredential(arg)
}
