// Package publish pushes a pack to a registry without undoing someone else's
// work. The registry cannot see into a bundle, so the comparison is made here.
package publish

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

// A Push is one pack on its way to one ref.
type Push struct {
	Pack *pack.Pack
	Key  *crypto.Key
	Ref  pack.Ref
	// Force replaces whatever the registry holds, without looking at it.
	Force bool
}

// Prepare opens a local source for a push to ref. A zero ref means the one that
// the pack's manifest names.
func Prepare(ctx context.Context, spec source.Spec, key *crypto.Key, ref pack.Ref) (*Push, error) {
	loader := source.Loader{Spec: spec, Key: key}
	_, err := loader.Load(ctx)
	if err != nil && spec.Kind == source.BundleFile && !ref.IsZero() {
		loader.Spec.Ref = ref // a bundle saved from a registry opens only under its ref
		_, err = loader.Load(ctx)
	}
	if err != nil {
		return nil, err
	}
	if ref.IsZero() {
		if ref, err = pack.ParseRef(loader.Pack.Manifest.Ref().String()); err != nil {
			return nil, hint.With(err, "give the pack a name for the registry with --ref")
		}
	}
	return &Push{Pack: loader.Pack, Key: key, Ref: ref}, nil
}

// A Receipt describes a push that the registry has acknowledged.
type Receipt struct {
	Registry    string `json:"registry"`
	Ref         string `json:"ref"`
	Version     int    `json:"version"` // the registry's own count
	PackVersion int    `json:"packVersion"`
	Bytes       int    `json:"bytes"`
}

// Send seals the pack for the ref and uploads it.
func (p *Push) Send(ctx context.Context, client *registry.Client) (Receipt, error) {
	bundle, err := p.Pack.Bundle(p.Key, p.Ref)
	if err != nil {
		return Receipt{}, err
	}
	// When another push gets in between the comparison and the upload, both
	// are done again.
	version, err := backoff.Retry(ctx, func() (int, error) {
		version, err := p.upload(ctx, client, bytes.NewReader(bundle))
		if !errors.Is(err, registry.ErrOvertaken) {
			err = backoff.Permanent(err)
		}
		return version, err
	}, backoff.WithMaxElapsedTime(time.Minute), backoff.WithBackOff(&backoff.ExponentialBackOff{
		InitialInterval: 100 * time.Millisecond, RandomizationFactor: 1, Multiplier: 2, MaxInterval: 2 * time.Second,
	}))
	if errors.Is(err, registry.ErrTooLarge) {
		err = fmt.Errorf("%v makes a bundle of %.1f MiB: %w", p.Pack.Manifest, float64(len(bundle))/(1<<20), err)
	}
	if err != nil {
		return Receipt{}, err
	}
	return Receipt{client.URL(), p.Ref.String(), version, p.Pack.Manifest.PackVersion, len(bundle)}, nil
}

func (p *Push) upload(ctx context.Context, client *registry.Client, bundle *bytes.Reader) (version int, err error) {
	if p.Force {
		return client.Push(ctx, p.Ref, bundle, bundle.Size())
	}
	seen, err := p.compare(ctx, client)
	if err != nil {
		return 0, err
	}
	return client.Replace(ctx, p.Ref, seen, bundle, bundle.Size())
}

// compare returns the tag of the registry's latest bundle, if the pack may
// replace it.
func (p *Push) compare(ctx context.Context, client *registry.Client) (registry.Tag, error) {
	blob, err := client.Pull(ctx, p.Ref, registry.Tag{})
	if errors.Is(err, registry.ErrNotFound) {
		return registry.Tag{}, nil
	} else if err != nil {
		return registry.Tag{}, fmt.Errorf("cannot see what the push would replace: %w", err)
	}
	defer blob.Discard()
	defer blob.Buffer.Close()
	current, err := pack.OpenBundle(blob.Buffer, p.Key, p.Ref)
	if err != nil {
		return registry.Tag{}, hint.With(fmt.Errorf("cannot see what the push would replace at %v: %w", p.Ref, err),
			"use the key that its mounts use; to change the key on purpose, push with --force")
	}
	return blob.Tag, mayReplace(p.Pack, current, p.Ref)
}
