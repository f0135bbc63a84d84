// Package store keeps the versions of packs on disk, as PROJECT/ENV/vN.
package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/envofs/envofs/internal/durable"
	"github.com/envofs/envofs/internal/xdg"
	"github.com/envofs/envofs/pack"
)

// No ref can spell these names.
const (
	lockFile   = ".envofs+lock"
	stagingDir = ".envofs+unfinished"
)

// Root returns the directory of the local store.
func Root() string { return filepath.Join(xdg.Data(), "packs") }

// Dir returns the environment directory of ref in the local store.
func Dir(ref pack.Ref) string { return dirIn(Root(), ref) }

func dirIn(root string, ref pack.Ref) string {
	return filepath.Join(root, ref.Project, ref.Environment)
}

// A Writer is the sole right to add to a store. Readers need no such right,
// because a version appears whole.
type Writer struct {
	root string
	lock *flock.Flock
}

// Lock waits until no other process writes to the store at root.
func Lock(ctx context.Context, root string) (*Writer, error) {
	if err := os.MkdirAll(root, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(root, lockFile), flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return &Writer{root, lock}, nil
}

// Close lets the next writer in.
func (w *Writer) Close() error { return w.lock.Unlock() }

// Versions describes the versions of ref, of which there may be none.
func (w *Writer) Versions(ref pack.Ref) (pack.Versions, error) {
	versions, err := pack.ListVersions(dirIn(w.root, ref))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return versions, err
}

// Add writes p durably as the version that its manifest names, and returns its
// directory. A failure before the version appears leaves nothing behind.
func (w *Writer) Add(ctx context.Context, p *pack.Pack) (dir string, err error) {
	environment := dirIn(w.root, p.Manifest.Ref())
	project, staging := filepath.Dir(environment), filepath.Join(environment, stagingDir)
	defer func() {
		if err != nil {
			_ = os.RemoveAll(staging)
			_, _ = syscall.Rmdir(environment), syscall.Rmdir(project) // only if they are empty
		}
	}()
	if err := os.RemoveAll(staging); err != nil { // a killed writer left it
		return "", err
	}
	if err := os.MkdirAll(staging, 0o755); err != nil {
		return "", err
	}
	if err := p.WriteDir(staging); err != nil {
		return "", err
	}
	if err := cmp.Or(durable.SyncTree(staging), context.Cause(ctx)); err != nil {
		return "", err
	}
	dir = filepath.Join(environment, pack.VersionDir(p.Manifest.PackVersion))
	if err := os.Rename(staging, dir); err != nil {
		return "", err
	}
	return dir, cmp.Or(durable.Sync(environment), durable.Sync(project), durable.Sync(w.root))
}
