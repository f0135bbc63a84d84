package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

// sourceFlags go with every command that takes a SOURCE.
type sourceFlags struct {
	keyFlag
	source.Options
}

func (f *sourceFlags) declare(flags *pflag.FlagSet) {
	f.keyFlag.declare(flags)
	registryFlag(flags, &f.Registry)
	flags.StringVar(&f.Ref, "ref", "", "the `PROJECT/ENV` that a bundle file was pushed to, if it was saved from a registry")
}

// open reads a source into this process, and says what is amiss with it.
func (f *sourceFlags) open(spec source.Spec) (*pack.Pack, error) {
	key, err := f.loadKey()
	if err != nil {
		return nil, err
	}
	progress := newProgress("downloading")
	loader := source.Loader{Spec: spec, Key: key, Progress: progress.update}
	_, err = loader.Load(context.Background())
	if progress.clear(); err != nil {
		return nil, err
	}
	if stale := loader.Stale; stale != nil {
		say("using the copy that was cached at %s: %v", stale.Confirmed.Format("2006-01-02 15:04"), stale.Cause)
	}
	if version := loader.NewerInStore(); version > 0 {
		say("using %v from %v; the local store holds a newer pack, v%d", loader.Pack.Manifest, spec, version)
	}
	return loader.Pack, nil
}
