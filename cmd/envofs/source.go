package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/registry"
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
	trustFlag(flags, &f.Trust)
	flags.StringVar(&f.Ref, "ref", "", "the `PROJECT/ENV` that a bundle file was pushed to, if it was saved from a registry")
}

// resolve says what a SOURCE means. An empty one is that of the project file.
func resolve(arg string, options source.Options) (source.Spec, error) {
	p, err := projectFor(arg)
	if err != nil {
		return source.Spec{}, err
	}
	return p.Resolve(arg, options)
}

func (f *sourceFlags) resolve(arg string) (source.Spec, error) { return resolve(arg, f.Options) }

// openArg is open for a SOURCE as it was typed.
func (f *sourceFlags) openArg(arg string) (*pack.Pack, error) {
	p, err := projectFor(arg)
	if err != nil {
		return nil, err
	}
	spec, err := p.Resolve(arg, f.Options)
	if err != nil {
		return nil, err
	}
	opened, err := f.open(spec)
	if err == nil && arg == "" {
		p.Mounted().SayIfSwitched(opened.Manifest.Ref(), say)
	}
	return opened, err
}

// open reads a source into this process for its secrets to be used, and says what
// is amiss with it. It opens no sealed skill.
func (f *sourceFlags) open(spec source.Spec) (*pack.Pack, error) {
	key, err := f.loadKey()
	if err != nil {
		return nil, err
	}
	progress := newProgress("opening the pack")
	loader := source.Loader{Spec: spec, Key: key, Progress: progress.update, NoSkills: true}
	_, err = loader.Load(context.Background())
	progress.clear()
	if err != nil {
		return nil, err
	}
	sayStale(loader.Stale)
	sayFirstSight(loader.FirstSight, loader.Pack)
	if version := loader.NewerInStore(); version > 0 {
		news, _ := spec.NewerInStore(version)
		say("using %v from %v; %s", loader.Pack.Manifest, spec, news)
	}
	return loader.Pack, nil
}

// peek is open for a command that only describes the pack. It accepts one that
// is older than this machine has seen.
func (f *keyFlag) peek(spec source.Spec) (*pack.Pack, error) {
	key, err := f.loadKey()
	if err != nil {
		return nil, err
	}
	return peek(spec, key)
}

func peek(spec source.Spec, key *crypto.Key) (*pack.Pack, error) {
	progress := newProgress("opening the pack")
	offer, err := source.Open(context.Background(), spec, key, progress.update)
	progress.clear()
	if err != nil {
		return nil, err
	}
	sayStale(offer.Stale)
	sayFirstSight(offer.FirstSight, offer.Pack)
	if offer.Behind != nil {
		say("a mount would refuse %v: %v", spec, offer.Behind)
	}
	return offer.Pack, nil
}

func sayStale(stale *registry.Stale) {
	if stale != nil {
		say("using the copy that was cached at %s: %v", stale.Confirmed.Format("2006-01-02 15:04"), stale.Cause)
	}
}

const sourceHelp = `SOURCE is a pack directory, an environment directory (its highest vN), a bundle
file or, if no such path exists, PROJECT/ENVIRONMENT. That means the registry when
a registry or token is configured, and otherwise the local store.
PROJECT/ENVIRONMENT@N is version N in the local store. Where SOURCE may be left out,
it is that of the nearest envofs.toml.`

const projectHelp = "Without an environment's name it uses that of the nearest envofs.toml."
