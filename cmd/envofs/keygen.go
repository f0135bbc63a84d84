package main

import (
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/keys"
)

func keygenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keygen [flags]",
		Args:  cli.Args(0, 0),
		Short: "make the key that seals and opens your packs",
		Long: `Stores a new key in the keychain, if one answers. Otherwise it offers a passphrase on a
terminal. With neither, the key goes in plaintext to ~/.config/envo/master.key, where envo
finds it too. Keep a copy somewhere safe: without it no pack opens.

It never replaces a key, unless you give --rotate. The old key then stays sealed under the
new one, and goes on opening what it opened. That is how you leave a team's shared key.`,
		Example: `envofs keygen
envofs keygen --keychain --import
envofs keygen --rotate
envofs keygen --export | ssh host envofs keygen --import --key-file -`,
	}
	flags := cmd.Flags()
	var k keygenFlags
	flags.StringVar(&k.output, "output", "", "store the key in a new `FILE`, for use with --key-file")
	flags.BoolVar(&k.keychain, "keychain", false, "store the key in the OS keychain")
	flags.BoolVar(&k.passphrase, "passphrase", false, "store the key encrypted under a passphrase")
	flags.BoolVar(&k.existing, "import", false, "store the key that is in use, or that --key-file gives, and make none")
	flags.BoolVar(&k.export, "export", false, "write the key that is in use to a pipe, and make none")
	flags.BoolVar(&k.rotate, "rotate", false, "take the place of the key that is in use, which still opens its packs")
	flags.StringVar(&k.source, "for", "", "with --export, write the key of this `SOURCE` and not yours, as envo needs it")
	k.declare(flags)
	cmd.RunE = func(*cobra.Command, []string) error { return k.run(flags) }
	return cmd
}

type keygenFlags struct {
	sourceFlags
	output, source                                 string
	keychain, passphrase, existing, export, rotate bool
}

func (k *keygenFlags) run(flags *pflag.FlagSet) error {
	places := 0
	for _, chosen := range []bool{k.output != "", k.keychain, k.passphrase, k.export} {
		if chosen {
			places++
		}
	}
	switch {
	case places > 1 || k.export && (k.existing || k.rotate):
		return cli.Usagef("choose one of --output, --keychain, --passphrase and --export, and --import or --rotate only without --export")
	case flags.Changed("output") && (k.output == "" || k.output == "-"):
		return cli.Usagef("--output takes the name of a new file")
	case k.file != "" && !k.existing && !k.export && !k.rotate:
		return cli.Usagef("--key-file names a key to --import, --export or --rotate; --output names a file for a new one")
	case flags.Changed("for") && !k.export:
		return cli.Usagef("--for goes with --export")
	case !flags.Changed("for") && k.Registry+k.Ref+k.Trust != "":
		return cli.Usagef("--registry, --ref and --trust go with --for")
	case flags.Changed("for"):
		return keys.Export(os.Stdout, k.environmentKey)
	case k.export:
		return keys.Export(os.Stdout, k.loadKey)
	}
	if err := k.refuseAgent(); err != nil {
		return err
	}
	if !k.existing {
		return k.save(crypto.NewKey())
	}
	key, err := k.loadKey()
	if err != nil {
		return err
	}
	return k.save(key)
}

// refuseAgent stops the flags by which an agent could get a copy of the key in use.
func (k *keygenFlags) refuseAgent() error {
	switch {
	case k.rotate:
		return agent.Refuse("keygen --rotate")
	case k.existing && k.output != "":
		return agent.Refuse("keygen --import --output")
	}
	return nil
}

func (k *keygenFlags) environmentKey() (*crypto.Key, error) {
	p, err := k.peekLatest(k.source)
	if err != nil {
		return nil, err
	}
	return p.Key(), nil
}

func (k *keygenFlags) store(key *crypto.Key) (keys.Saved, error) {
	storage := keys.Safest
	if k.keychain {
		storage = keys.Keychain
	} else if k.passphrase {
		storage = keys.Passphrase
	}
	switch {
	case k.rotate:
		oldFile := k.file
		if k.existing { // --key-file names the new key
			oldFile = ""
		}
		old, err := keys.Load(oldFile)
		if err != nil {
			return keys.Saved{}, err
		}
		return keys.Rotate(key, old, storage, k.output)
	case k.output != "":
		return keys.SaveFile(key, k.output)
	}
	return keys.Save(key, storage)
}

func (k *keygenFlags) save(key *crypto.Key) error {
	saved, err := k.store(key)
	if err != nil {
		return err
	}
	if k.existing {
		printLine("%v is now in %s", key, saved.Origin)
	} else {
		printLine("a new key is in %s", saved.Origin)
	}
	if k.rotate {
		say("the old key is sealed under it and still opens its packs, so keep your backup of that too")
		say("`envofs id` prints your new identity; run `envofs up` again wherever a workdir is up, so that it gets the new key")
	}
	for _, place := range saved.PlaintextCopies {
		say("a plaintext copy remains in %s: remove it once you have a backup, unless envo needs it", place)
	}
	if saved.HiddenBy != "" {
		say("the key from %s comes first, for as long as it is there", saved.HiddenBy)
	}
	return nil
}
