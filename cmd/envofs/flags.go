package main

import (
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/keys"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/project"
	"github.com/envofs/envofs/internal/secret/shape"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

func jsonFlag(flags *pflag.FlagSet) *bool {
	return flags.Bool("json", false, "print the result as JSON")
}

func registryFlag(flags *pflag.FlagSet, url *string) {
	flags.StringVar(url, "registry", "", "the registry's `URL` (default: envofs.toml, ENVO_REGISTRY, then envo's config.json)")
}

// A keyFlag is --key-file. The key is loaded once, when it is first needed.
type keyFlag struct {
	file string
	key  *crypto.Key
}

func (f *keyFlag) declare(flags *pflag.FlagSet) {
	flags.StringVar(&f.file, "key-file", "", "read the key from `FILE`, or from stdin if that is \"-\"")
}

func (f *keyFlag) loadKey() (key *crypto.Key, err error) {
	if f.key == nil {
		f.key, err = keys.Load(f.file)
	}
	return f.key, err
}

// optional returns the first argument, or "" if there is none.
func optional(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
}

// parseRef does not repeat its argument, which after `--set NAME value` is a value.
func parseRef(text string) (pack.Ref, error) {
	ref, err := pack.ParseRef(text)
	if err != nil {
		return ref, cli.Usagef(`the pack's name is PROJECT/ENV, each part made of letters, digits, ".", "_" and "-"`)
	}
	return ref, nil
}

// storedRefs returns the ref that a command was given or that the project has.
// Without either it returns every ref of the local store, and every is true.
func (f *keyFlag) storedRefs(arg string) (refs []pack.Ref, every bool, err error) {
	if arg == "" && project.Locate("") == "" {
		refs, err = source.LocalStore().Refs()
		return refs, true, err
	}
	ref, _, err := f.refOrProject(arg)
	return []pack.Ref{ref}, false, err
}

func preferFlag(flags *pflag.FlagSet, side *pack.Side) {
	flags.StringVar((*string)(side), "prefer", "", "where both sides of a merge changed one thing, take this `SIDE`: \"ours\" or \"theirs\"")
}

func checkPrefer(side pack.Side) error {
	if side != "" && side != pack.Ours && side != pack.Theirs {
		return cli.Usagef(`--prefer takes "ours" or "theirs"`)
	}
	return nil
}

const dirHelp = "DIR defaults to the mount at or above the current directory."

// refuseEmpty stops an empty first argument, as from a variable that is not set.
// It would otherwise mean the project's environment.
func refuseEmpty(cmd *cobra.Command, args []string) error {
	if before, _ := splitAtDash(cmd.Flags(), args); len(before) > 0 && before[0] == "" {
		return cli.Usagef("the first argument is empty")
	}
	return nil
}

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
