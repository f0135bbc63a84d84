package author

import (
	"errors"
	"fmt"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/keys"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

// Inspect describes the pack that open reads from spec. A pack directory needs no
// key unless keyFile names one: without a key that fits, Inspect says so and
// describes what the manifest claims.
func Inspect(spec source.Spec, keyFile string, open func(source.Spec, *crypto.Key) (*pack.Pack, error), say func(string, ...any)) (Summary, error) {
	dir, err := spec.PlainDir()
	if err != nil {
		return Summary{}, err
	}
	keyOptional := keyFile == "" && dir != ""
	withoutKey := func(cause error) (Summary, error) {
		if !keyOptional {
			return Summary{}, cause
		}
		manifest, err := pack.ReadManifest(dir)
		if err != nil {
			return Summary{}, fmt.Errorf("cannot open %v: %w", spec, err)
		}
		say("showing only what the manifest claims: %v", cause)
		return DescribeManifest(manifest), nil
	}

	var key *crypto.Key
	if keyOptional {
		key, err = keys.LoadQuietly()
	} else {
		key, err = keys.Load(keyFile)
	}
	if err != nil {
		return withoutKey(err)
	}
	p, err := open(spec, key)
	if errors.Is(err, crypto.ErrMismatch) {
		return withoutKey(err)
	}
	if err != nil {
		return Summary{}, err
	}
	return Describe(p), nil
}
