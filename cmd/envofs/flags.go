package main

import (
	"github.com/spf13/pflag"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/keys"
)

func jsonFlag(flags *pflag.FlagSet) *bool {
	return flags.Bool("json", false, "print the result as JSON")
}

func registryFlag(flags *pflag.FlagSet, url *string) {
	flags.StringVar(url, "registry", "", "the registry's `URL` (default: ENVO_REGISTRY, then envo's config.json)")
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

// optional returns the one argument that a command may have, or "".
func optional(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
}
