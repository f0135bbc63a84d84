package main

import (
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/keys"
)

func keygenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keygen [flags]",
		Args:  cli.Args(0, 0),
		Short: "make the key that seals and opens your packs",
		Long: `Stores a new key in the keychain, if one answers. Otherwise it offers a passphrase on a
terminal. With neither, the key goes in plaintext to ~/.config/envo/master.key, where envo
finds it too. It never replaces a key. Keep a copy somewhere safe: without it no pack opens.`,
		Example: `envofs keygen
envofs keygen --keychain --import
envofs keygen --export | ssh host envofs keygen --import --key-file -`,
	}
	flags := cmd.Flags()
	var k keygenFlags
	flags.StringVar(&k.output, "output", "", "store the key in a new `FILE`, for use with --key-file")
	flags.BoolVar(&k.keychain, "keychain", false, "store the key in the OS keychain")
	flags.BoolVar(&k.passphrase, "passphrase", false, "store the key encrypted under a passphrase")
	flags.BoolVar(&k.existing, "import", false, "store the key that is in use, or that --key-file gives, and make none")
	flags.BoolVar(&k.export, "export", false, "write the key that is in use to a pipe, and make none")
	k.declare(flags)
	cmd.RunE = func(*cobra.Command, []string) error { return k.run(flags) }
	return cmd
}

type keygenFlags struct {
	keyFlag
	output                                 string
	keychain, passphrase, existing, export bool
}

func (k *keygenFlags) run(flags *pflag.FlagSet) error {
	places := 0
	for _, chosen := range []bool{k.output != "", k.keychain, k.passphrase, k.export} {
		if chosen {
			places++
		}
	}
	switch {
	case places > 1 || k.export && k.existing:
		return cli.Usagef("choose one of --output, --keychain, --passphrase and --export, and --import only without --export")
	case flags.Changed("output") && (k.output == "" || k.output == "-"):
		return cli.Usagef("--output takes the name of a new file")
	case k.file != "" && !k.existing && !k.export:
		return cli.Usagef("--key-file names a key to --import or --export; --output names a file for a new one")
	case k.export:
		return keys.Export(os.Stdout, k.file)
	case k.existing:
		key, err := k.loadKey()
		if err != nil {
			return err
		}
		return k.save(key)
	}
	return k.save(crypto.NewKey())
}

func (k *keygenFlags) save(key *crypto.Key) (err error) {
	var saved keys.Saved
	switch {
	case k.output != "":
		saved, err = keys.SaveFile(key, k.output)
	case k.keychain:
		saved, err = keys.Save(key, keys.Keychain)
	case k.passphrase:
		saved, err = keys.Save(key, keys.Passphrase)
	default:
		saved, err = keys.Save(key, keys.Safest)
	}
	if err != nil {
		return err
	}
	if k.existing {
		printLine("%v is now in %s", key, saved.Origin)
	} else {
		printLine("a new key is in %s", saved.Origin)
	}
	for _, place := range saved.PlaintextCopies {
		say("a plaintext copy remains in %s: remove it once you have a backup, unless envo needs it", place)
	}
	if saved.HiddenBy != "" {
		say("the key from %s comes first, for as long as it is there", saved.HiddenBy)
	}
	return nil
}
