package main

import (
	"errors"
	"os"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/keys"
)

func init() {
	register(&command{
		name: "keygen", args: "[flags]",
		summary: "make the key that seals and opens your packs",
		help: `Stores a new key in ~/.config/envo/master.key, where envo finds it too. It never
replaces a key. Keep a copy somewhere safe: without it no pack opens.`,
		example: `envofs keygen
envofs keygen --keychain --import
envofs keygen --export | ssh host envofs keygen --import --key-file -`,
		setup: func(flags *pflag.FlagSet) func([]string) error {
			var k keygenFlags
			flags.StringVar(&k.output, "output", "", "store the key in a new `FILE`, for use with --key-file")
			flags.BoolVar(&k.keychain, "keychain", false, "store the key in the OS keychain")
			flags.BoolVar(&k.passphrase, "passphrase", false, "store the key encrypted under a passphrase")
			flags.BoolVar(&k.existing, "import", false, "store the key that is in use, or that --key-file gives, and make none")
			flags.BoolVar(&k.export, "export", false, "write the key that is in use to a pipe, and make none")
			k.declare(flags)
			return func([]string) error { return k.run(flags) }
		},
	})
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
		return usagef("choose one of --output, --keychain, --passphrase and --export, and --import only without --export")
	case flags.Changed("output") && (k.output == "" || k.output == "-"):
		return usagef("--output takes the name of a new file")
	case k.file != "" && !k.existing && !k.export:
		return usagef("--key-file names a key to --import or --export; --output names a file for a new one")
	case k.export:
		return k.exportKey()
	case k.existing:
		key, err := k.loadKey()
		if err != nil {
			return err
		}
		return k.save(key)
	}
	return k.save(crypto.NewKey())
}

func (k *keygenFlags) exportKey() error {
	if term.IsTerminal(int(os.Stdout.Fd())) {
		return hint.With(errors.New("--export does not show the key on a terminal"),
			"pipe it, as in `envofs keygen --export | gh secret set ENVO_KEY`")
	}
	key, err := k.loadKey()
	if err != nil {
		return err
	}
	return keys.Export(os.Stdout, key)
}

func (k *keygenFlags) save(key *crypto.Key) error {
	save := func(key *crypto.Key) (string, error) { return keys.SaveFile(key, k.output) }
	if k.keychain {
		save = keys.SaveInKeychain
	} else if k.passphrase {
		save = keys.SaveWithPassphrase
	}
	place, err := save(key)
	if err != nil {
		return err
	}
	if k.existing {
		printLine("%v is now in %s", key, place)
	} else {
		printLine("a new key is in %s", place)
	}
	if k.keychain || k.passphrase {
		for _, plaintext := range keys.PlaintextCopies(key) {
			say("a plaintext copy remains in %s: remove it once you have a backup, unless envo needs it", plaintext)
		}
	}
	if first, _ := keys.Locate(""); k.output == "" && first != place && first != key.Origin {
		say("the key from %s comes first, for as long as it is there", first)
	}
	return nil
}
