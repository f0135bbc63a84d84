package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/envofs/envofs/internal/publish"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

func init() {
	register(&command{
		name: "push", args: "SOURCE [--ref PROJECT/ENV] [flags]", minArgs: 1, maxArgs: 1,
		summary: "publish a pack to a registry, which sees only ciphertext",
		help: `SOURCE is a pack directory, an environment directory, a bundle file, or
PROJECT/ENVIRONMENT in the local store. The token is ENVO_TOKEN, or the one in
envo's config.json.

If the pack was not made from the registry's latest version, and would drop or
undo part of it, push names what would be lost and stops.`,
		example: "envofs pack acme/prod --set STRIPE_SECRET_KEY\nenvofs push acme/prod",
		setup: func(flags *pflag.FlagSet) func([]string) error {
			var f pushFlags
			flags.StringVar(&f.ref, "ref", "", "publish as `PROJECT/ENV` (default: the pack's own name)")
			flags.BoolVar(&f.force, "force", false, "replace the registry's version, whatever it holds")
			f.declare(flags)
			registryFlag(flags, &f.registry)
			f.asJSON = jsonFlag(flags)
			return func(args []string) error { return f.push(args[0]) }
		},
	})
}

type pushFlags struct {
	keyFlag
	ref, registry string
	force         bool
	asJSON        *bool
}

func (f *pushFlags) push(arg string) (err error) {
	var ref pack.Ref
	if f.ref != "" {
		if ref, err = pack.ParseRef(f.ref); err != nil {
			return usageError{err}
		}
	}
	spec, err := source.Resolve(arg, source.Options{Local: true})
	if err != nil {
		return err
	}
	client, err := registry.Configured(f.registry)
	if err != nil {
		return err
	}
	key, err := f.loadKey()
	if err != nil {
		return err
	}
	push, err := publish.Prepare(context.Background(), spec, key, ref)
	if err != nil {
		return err
	}
	progress := newProgress("transferring")
	push.Force, client.Progress = f.force, progress.update
	receipt, err := push.Send(context.Background(), client)
	if progress.clear(); err != nil {
		return err
	}
	if *f.asJSON {
		return printJSON(receipt)
	}
	printLine("pushed %v to %s as %s, version %d (%d bytes, encrypted), from %v",
		push.Pack.Manifest, receipt.Registry, receipt.Ref, receipt.Version, receipt.Bytes, spec)
	return nil
}
