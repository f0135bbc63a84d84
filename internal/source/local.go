package source

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
)

// ErrNoPack means that a directory or the store holds no such version.
var ErrNoPack = errors.New("no pack is there")

// A packDir is the directory of one version.
type packDir struct{ path string }

func (d packDir) describe() description {
	return description{name: d.path, arg: d.path, fixed: true, locate: func() (string, error) { return d.path, nil }}
}

func (d packDir) open(_ context.Context, r request) (*Offer, error) {
	p, err := pack.OpenDir(d.path, r.keyring)
	return &Offer{Pack: p}, err
}

func (packDir) howToChange(_ pack.Ref, command string) string {
	return fmt.Sprintf("run `%s` (or envo's equivalent) where the pack is made, and mount the new version", command)
}

// An environmentDir holds v1, v2 and so on, and stands for the highest.
type environmentDir struct{ path string }

func (d environmentDir) describe() description {
	return description{name: d.path, arg: d.path, locate: d.locate}
}

func (d environmentDir) locate() (string, error) {
	dir, err := pack.NewestVersion(d.path)
	switch {
	case disk.IsAbsent(err):
		return "", message.WithHint(errors.New("that directory is gone"), "if it has moved, run `envofs down` and mount it from its new place")
	case err == nil && dir == "":
		return "", fmt.Errorf("%w: it has neither a %s nor a finished version such as v1", ErrNoPack, pack.ManifestFile)
	}
	return dir, err
}

func (d environmentDir) open(_ context.Context, r request) (*Offer, error) {
	return openLocated(d.locate, r)
}

func openLocated(locate func() (string, error), r request) (*Offer, error) {
	dir, err := locate()
	if err != nil {
		return nil, err
	}
	p, err := pack.OpenDir(dir, r.keyring)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Base(dir), err)
	}
	return &Offer{Pack: p}, nil
}

func (d environmentDir) howToChange(ref pack.Ref, command string) string {
	if root, inAStore := strings.CutSuffix(d.path, "/"+ref.String()); inAStore {
		return fmt.Sprintf("run `%s --store %s`, then `envofs refresh`", command, message.ForShell(root+"/"))
	}
	return fmt.Sprintf("run `%s` (or envo's equivalent) where the pack is made, bring the new version to %s, then run `envofs refresh`",
		command, message.ForShell(d.path))
}

// A stored source is a ref in the local store: one version of it, or the newest.
type stored struct {
	dir    string
	ref    pack.Ref
	number int
}

func (s stored) describe() description {
	arg := s.ref.String()
	if s.number > 0 {
		arg += fmt.Sprint("@", s.number)
	}
	return description{name: arg + " in the local store", arg: arg, ref: s.ref, fixed: s.number > 0, locate: s.locate}
}

func (s stored) locate() (string, error) {
	if dir := filepath.Join(s.dir, pack.VersionDir(s.number)); s.number > 0 && pack.IsPackDir(dir) {
		return dir, nil
	}
	newest, err := pack.NewestVersion(s.dir)
	switch {
	case err != nil && !disk.IsAbsent(err):
		return "", err
	case newest == "":
		return "", message.WithHint(fmt.Errorf("%w, and no such path exists", ErrNoPack),
			"make one with `envofs pack %v --from-env FILE`, or name a registry with --registry or ENVO_REGISTRY", s.ref)
	case s.number > 0:
		return "", message.WithHint(fmt.Errorf("%w: it has no v%d, and its newest is %s", ErrNoPack, s.number, filepath.Base(newest)),
			"`envofs log %v` lists the versions", s.ref)
	}
	return newest, nil
}

func (s stored) open(_ context.Context, r request) (*Offer, error) {
	offer, err := openLocated(s.locate, r)
	if err != nil {
		return nil, err
	}
	return offer, expectRef(offer.Pack, s.ref)
}

// expectRef refuses a pack of another environment. One key may open several, and a
// path does not say which it holds.
func expectRef(p *pack.Pack, want pack.Ref) error {
	if p.Manifest.Ref() != want {
		return fmt.Errorf("it holds %q where %q was expected", p.Manifest.Ref(), want)
	}
	return nil
}

func (s stored) howToChange(_ pack.Ref, command string) string {
	if s.number > 0 {
		return fmt.Sprintf("run `%s`, and mount %v without @%d", command, s.ref, s.number)
	}
	return fmt.Sprintf("run `%s`, then `envofs refresh`", command)
}

// A bundleFile has a ref only if it was saved from a registry.
type bundleFile struct {
	path string
	ref  pack.Ref
}

func (b bundleFile) describe() description {
	d := description{name: b.path, arg: b.path, locate: func() (string, error) { return b.path, nil }}
	d.publish = func(ref pack.Ref) string {
		return fmt.Sprintf("envofs pack %v --bundle %s", ref, message.ForShell(b.path))
	}
	if !b.ref.IsZero() {
		d.options.Ref = b.ref.String()
	}
	return d
}

func (b bundleFile) open(_ context.Context, r request) (*Offer, error) {
	p, err := pack.OpenBundleFile(b.path, r.keyring, b.ref)
	return &Offer{Pack: p}, err
}

func (b bundleFile) howToChange(_ pack.Ref, command string) string {
	return fmt.Sprintf("run `%s --bundle %s`, then `envofs refresh`", command, message.ForShell(b.path))
}
