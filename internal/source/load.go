package source

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/quote"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/pack"
)

// A Loader follows one source. It is not safe for concurrent use.
type Loader struct {
	Spec Spec
	Key  *crypto.Key
	// Progress, if set, is told how a download goes.
	Progress func(done, total int64)

	// Pack is the latest version that was accepted.
	Pack *pack.Pack
	// Stale is set while Pack comes from the cache of an unreachable registry.
	Stale *registry.Stale

	client *registry.Client
	// What the source held when it was last read, and why that was refused.
	tag     registry.Tag
	stamp   uint64
	refusal error
}

// A State is what a Loader knows of its source besides the pack.
type State struct {
	Stale        *registry.Stale
	NewerInStore int
}

// State returns the state after the latest Load.
func (l *Loader) State() State { return State{l.Stale, l.NewerInStore()} }

// Load reads the source's newest version and reports whether it differs from
// Pack. On an error Pack stays as it was.
func (l *Loader) Load(ctx context.Context) (changed bool, err error) {
	before := l.Pack
	if l.Spec.Kind == Registry {
		err = l.download(ctx)
	} else {
		err = l.read()
	}
	if err != nil {
		return false, fmt.Errorf("cannot open %v: %w", l.Spec, err)
	}
	return l.Pack != before, nil
}

// With returns a loader for the same source with another token or key. Its next
// Load reads everything again, and l stays as it is.
func (l *Loader) With(spec Spec, key *crypto.Key) *Loader {
	return &Loader{Spec: spec, Key: key, Pack: l.Pack}
}

// Poll is Load for a timer. It skips a local source whose files look untouched.
func (l *Loader) Poll(ctx context.Context) (changed bool, err error) {
	if l.Spec.Kind == Registry {
		return l.Load(ctx)
	}
	stamp := l.Spec.stamp()
	if stamp == 0 || stamp != l.stamp {
		changed, l.refusal = l.Load(ctx)
		l.stamp = stamp
	}
	return changed, l.refusal
}

func (l *Loader) read() error {
	l.stamp = 0
	path, err := l.Spec.Locate()
	if err != nil {
		return err
	}
	var next *pack.Pack
	if l.Spec.Kind == BundleFile {
		next, err = pack.OpenBundleFile(path, l.Key, l.Spec.Ref)
	} else if next, err = pack.OpenDir(path, l.Key); err != nil && path != l.Spec.Path {
		err = fmt.Errorf("%s: %w", filepath.Base(path), err)
	}
	if err != nil {
		return err
	}
	// A registry's blob is bound to its ref. Here only the manifest says whose
	// secrets these are, and one environment must not turn into another.
	want := next.Manifest.Ref()
	if l.Spec.Kind == Store {
		want = l.Spec.Ref
	} else if l.Pack != nil {
		want = l.Pack.Manifest.Ref()
	}
	if next.Manifest.Ref() != want {
		return fmt.Errorf("it holds %q where %q was expected", next.Manifest.Ref(), want)
	}
	return l.accept(next)
}

func (l *Loader) accept(next *pack.Pack) error {
	if l.Pack != nil && next.Manifest.OlderThan(l.Pack.Manifest) {
		return hint.With(fmt.Errorf("it holds v%d, which is older than the mounted v%d", next.Manifest.PackVersion, l.Pack.Manifest.PackVersion),
			"to go back, pack the old content as a new version")
	}
	if l.Pack == nil || !next.Same(l.Pack) {
		l.Pack = next
	}
	return nil
}

func (l *Loader) download(ctx context.Context) (err error) {
	if l.client == nil {
		if l.client, err = registry.New(l.Spec.Registry); err != nil {
			return err
		}
	}
	l.client.Progress = l.Progress
	var blob *registry.Blob
	if l.Pack == nil {
		blob, err = l.client.Open(ctx, l.Spec.Ref)
	} else {
		blob, err = l.client.Pull(ctx, l.Spec.Ref, l.tag)
	}
	if errors.Is(err, registry.ErrNotModified) {
		if l.refusal == nil {
			l.Stale = nil
		}
		return l.refusal
	} else if err != nil {
		return err
	}
	defer blob.Discard()
	next, err := pack.OpenBundle(blob.Buffer, l.Key, l.Spec.Ref)
	if err == nil && l.Pack == nil && blob.Downloaded() {
		err = l.checkAgainstCache(next)
	}
	if err == nil {
		err = l.accept(next)
	}
	// A refused blob is remembered too, so that a watch does not fetch it again.
	if l.tag, l.refusal = blob.Tag, err; err == nil {
		l.Stale = blob.Stale
		blob.Commit()
	}
	return err
}

// checkAgainstCache refuses a rollback where no version is mounted to compare with.
func (l *Loader) checkAgainstCache(next *pack.Pack) error {
	blob := l.client.Cached(l.Spec.Ref)
	if blob == nil {
		return nil
	}
	defer blob.Buffer.Close()
	// One that does not open was made with another key, and says nothing.
	if seen, err := pack.OpenBundle(blob.Buffer, l.Key, l.Spec.Ref); err == nil && next.Manifest.OlderThan(seen.Manifest) {
		return hint.With(fmt.Errorf("it holds v%d, which is older than the v%d that it gave before", next.Manifest.PackVersion, seen.Manifest.PackVersion),
			"push a newer version; or, to accept the older one, delete %s", quote.Shell(l.client.CachePath(l.Spec.Ref)))
	}
	return nil
}

// stamp sums the names, sizes and times of a local source's files. It is zero
// if they cannot be trusted to show the next change.
func (s Spec) stamp() uint64 {
	const clockGrain = 2 * time.Second
	path, err := s.Locate()
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return 0
	}
	var sum maphash.Hash
	sum.SetSeed(stampSeed)
	err = filepath.Walk(path, func(path string, info fs.FileInfo, err error) error {
		if err != nil || time.Since(info.ModTime()).Abs() < clockGrain {
			return errors.New("unsettled")
		}
		fmt.Fprintln(&sum, path, info.Size(), info.Mode(), info.ModTime().UnixNano())
		return nil
	})
	if err != nil {
		return 0
	}
	return sum.Sum64()
}

var stampSeed = maphash.MakeSeed()

// NewerInStore returns the number of a version in the local store that was
// made after Pack, or 0.
func (l *Loader) NewerInStore() int {
	ref := l.Pack.Manifest.Ref()
	if l.Spec.Kind == Registry {
		ref = l.Spec.Ref
	}
	dir, err := InStore(ref).Locate()
	if err != nil || l.Spec.Kind == Store {
		return 0
	}
	if stored, err := pack.ReadManifest(dir); err == nil && stored.Created().After(l.Pack.Manifest.Created()) {
		return stored.PackVersion
	}
	return 0
}
