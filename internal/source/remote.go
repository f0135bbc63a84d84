package source

import (
	"context"
	"fmt"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/pack"
)

// A remote is a ref in a registry.
type remote struct {
	ref      pack.Ref
	settings registry.Settings
}

func (s remote) describe() description {
	return description{
		name: fmt.Sprintf("%v at %v", s.ref, s.settings), ref: s.ref,
		arg: s.ref.String(), options: Options{Registry: s.settings.URL},
		publish: func(ref pack.Ref) string { return fmt.Sprintf("envofs push %v", ref) },
	}
}

// open returns an Offer even for a bundle that does not open, for the sake of its Tag.
func (s remote) open(ctx context.Context, r request) (*Offer, error) {
	client, err := registry.New(s.settings)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	client.Progress, client.SkipDamaged = r.progress, r.purpose == toWrite
	var blob *registry.Blob
	switch r.purpose {
	case toStart:
		blob, err = client.Open(ctx, s.ref)
	case toRefresh:
		blob, err = client.Pull(ctx, s.ref, r.have)
	case toWrite:
		blob, err = client.Latest(ctx, s.ref)
	}
	if err != nil {
		return nil, err
	}
	offer := &Offer{Tag: blob.Tag, Stale: blob.Stale, SkippedDamage: blob.Skipped, blob: blob}
	offer.Pack, err = pack.OpenBundle(blob.Buffer, r.keyring, s.ref)
	return offer, err
}

// cached returns the version that the cache holds, if keyring opens it.
func (s remote) cached(keyring pack.Keyring) (v pack.Version, signer *crypto.Identity, ok bool) {
	client, err := registry.New(s.settings)
	if err != nil {
		return v, nil, false
	}
	blob := client.Cached(s.ref)
	if blob == nil {
		return v, nil, false
	}
	defer blob.Buffer.Close()
	p, err := pack.OpenBundle(blob.Buffer, keyring, s.ref)
	if err != nil {
		return v, nil, false
	}
	return p.Version, signerOf(p), true
}

func (s remote) howToChange(_ pack.Ref, command string) string {
	return fmt.Sprintf("run `%s` and `envofs push %v` where the pack is made, then `envofs refresh`", command, s.ref)
}
