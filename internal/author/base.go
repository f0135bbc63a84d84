package author

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

// DefaultHarness is envo's default too.
const DefaultHarness = "codex"

// The places that a Base can come from.
const (
	FromStore    = "store"
	FromRegistry = "registry"
)

// A Base is the version that a new one starts from.
type Base struct {
	From        string `json:"from"`
	PackVersion int    `json:"packVersion"`

	pack *pack.Pack
}

// base picks between the registry's version and the store's, which is in dir
// unless that is empty. It returns nil if there is neither.
func (j Job) base(dir string) (*Base, error) {
	published := j.Published != nil && (dir == "" || j.PreferPublished)
	if j.Published != nil && !published {
		stored, err := pack.ReadManifest(dir)
		if err != nil {
			return nil, errBase(dir, err)
		}
		if published, err = publishedIsNewer(stored, j.Published.Manifest); err != nil {
			return nil, err
		}
	}
	p, from := j.Published, FromRegistry
	if !published {
		if dir == "" {
			return nil, nil
		}
		var err error
		if p, err = pack.OpenDir(dir, j.Key); err != nil {
			return nil, errBase(dir, err)
		}
		from = FromStore
	}
	if len(p.Env.BadLines) > 0 {
		return nil, hint.With(
			fmt.Errorf("the env file of %v in the %s has no assignment on %s, and the next version would lose that text", p.Manifest, from, lineList(p.Env.BadLines)),
			"mend the file where that version was made, or start afresh with `--base store --store NEW_DIR`")
	}
	return &Base{from, p.Manifest.PackVersion, p}, nil
}

func errBase(dir string, err error) error {
	return fmt.Errorf("cannot start from %s: %w", dir, err)
}

// publishedIsNewer fails if the two have forked, since starting from either
// would undo the other's changes, a rotation perhaps.
func publishedIsNewer(stored, published pack.Manifest) (bool, error) {
	// envo records no lineage, so for its packs the order has to do.
	follows := func(m, other pack.Manifest) bool {
		return m.DescendsFrom(other) || m.Lineage == nil && other.OlderThan(m)
	}
	switch {
	case follows(stored, published):
		return false, nil
	case follows(published, stored):
		return true, nil
	}
	return false, hint.With(
		fmt.Errorf("the store has %v and the registry has v%d, and neither was made from the other", stored, published.PackVersion),
		"choose one with `--base registry` or `--base store`, and repeat the other's changes; `envofs inspect` lists what each holds")
}

// draft returns the next version, as yet unchanged. Its number is above every
// one in use, so that no reader takes it for a rollback.
func (j Job) draft(base *Base, highestStored int) pack.Draft {
	d := pack.Draft{Manifest: pack.Manifest{Harness: DefaultHarness}}
	if base != nil {
		p := base.pack
		d = pack.Draft{Manifest: p.Manifest.Next(), Vars: secrets(p.Env.Vars), Credentials: slices.Clone(p.Credentials), SkillFiles: p.SkillFiles()}
		d.Manifest.Skills, d.Manifest.RequiredKeys = slices.Clone(d.Manifest.Skills), slices.Clone(d.Manifest.RequiredKeys)
	}
	m := &d.Manifest
	m.Project, m.Environment = j.Ref.Project, j.Ref.Environment
	m.PackVersion = max(m.PackVersion, highestStored+1)
	if j.Published != nil {
		m.PackVersion = max(m.PackVersion, j.Published.Manifest.PackVersion+1)
	}
	return d
}

// Published returns the version at a loader's registry, or nil if it has none.
// A cached copy will not do: the next version would fork from what others see.
func Published(ctx context.Context, loader source.Loader) (*pack.Pack, error) {
	_, err := loader.Load(ctx)
	if err == nil && loader.Stale != nil {
		err = fmt.Errorf("cannot open %v: %w", loader.Spec, loader.Stale.Cause)
	}
	if errors.Is(err, registry.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, orElse(err, "`--base store` packs without the registry, whose version may be newer")
	}
	return loader.Pack, nil
}

// orElse adds another way out to err's hint.
func orElse(err error, format string, args ...any) error {
	return hint.With(err, "%s", strings.TrimPrefix(hint.Of(err)+"; "+fmt.Sprintf(format, args...), "; "))
}
