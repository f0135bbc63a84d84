package source

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/pack"
)

// No ref can spell these names.
const (
	lockFile   = ".envofs+lock"
	stagingDir = ".envofs+unfinished"
)

// A PackStore is a directory of versions, as PROJECT/ENV/vN. Readers take either
// form of a version from any store.
type PackStore struct {
	Root string
	// Sealed is set if new versions get the sealed form, and not that of a pack directory.
	Sealed bool
}

// LocalStore returns the store that commands use by default.
func LocalStore() PackStore { return PackStore{filepath.Join(disk.DataDir(), "packs"), true} }

// StoreAt returns the store that --store names. An empty dir is the local one.
func StoreAt(dir string) PackStore {
	local := LocalStore()
	named, _ := os.Stat(dir)
	usual, _ := os.Stat(local.Root)
	if dir == "" || filepath.Clean(dir) == local.Root || os.SameFile(named, usual) {
		return local
	}
	return PackStore{Root: dir}
}

// Dir returns the environment directory of ref.
func (s PackStore) Dir(ref pack.Ref) string {
	return filepath.Join(s.Root, ref.Project, ref.Environment)
}

// spec returns the source that stands for the newest version of ref.
func (s PackStore) spec(ref pack.Ref) Spec {
	if s == LocalStore() {
		return InStore(ref)
	}
	dir, _ := disk.Absolute(s.Dir(ref)) // it only names a pin
	return Spec{Kind: environmentDirKind, Path: dir, Ref: ref}
}

// VersionDir returns the directory of one version.
func (s PackStore) VersionDir(ref pack.Ref, number int) string {
	return filepath.Join(s.Dir(ref), pack.VersionDir(number))
}

// Versions describes the versions of ref, of which there may be none.
func (s PackStore) Versions(ref pack.Ref) (pack.Versions, error) {
	versions, err := pack.ListVersions(s.Dir(ref))
	if disk.IsAbsent(err) {
		err = nil
	}
	return versions, err
}

// Refs returns the environments that have a directory, in order of name.
func (s PackStore) Refs() ([]pack.Ref, error) {
	projects, err := os.ReadDir(s.Root)
	if err != nil && !disk.IsAbsent(err) {
		return nil, err
	}
	var refs []pack.Ref
	for _, project := range projects {
		environments, err := os.ReadDir(filepath.Join(s.Root, project.Name()))
		if err != nil && !disk.IsAbsent(err) {
			return nil, err
		}
		for _, environment := range environments {
			if ref, err := pack.ParseRef(project.Name() + "/" + environment.Name()); err == nil {
				refs = append(refs, ref)
			}
		}
	}
	return refs, nil
}

// A Writer is the sole right to change a store. Readers need no such right,
// because a version appears whole.
type Writer struct {
	PackStore
	lock *flock.Flock
}

// Lock waits until no other process writes to the store.
func (s PackStore) Lock(ctx context.Context) (*Writer, error) {
	if err := os.MkdirAll(s.Root, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(s.Root, lockFile), flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return nil, cmp.Or(context.Cause(ctx), err) // the cause names the signal
	}
	return &Writer{s, lock}, nil
}

// Close lets the next writer in.
func (w *Writer) Close() error { return w.lock.Unlock() }

// Add writes p durably as the version that its manifest names, and returns its
// directory. A failure before the version appears leaves nothing behind.
func (w *Writer) Add(ctx context.Context, p *pack.Pack) (dir string, err error) {
	ref := p.Manifest.Ref()
	defer w.tidy(ref)
	staged, err := w.stage(ctx, ref, p)
	if err != nil {
		return "", err
	}
	dir = w.VersionDir(ref, p.Manifest.PackVersion)
	if err := os.Rename(staged, dir); err != nil {
		return "", err
	}
	for _, parent := range []string{w.Dir(ref), filepath.Dir(w.Dir(ref)), w.Root} {
		if err := disk.Sync(parent); err != nil {
			return "", err
		}
	}
	if p.Members != nil {
		w.spec(ref).pin(p.Members, nil)
	}
	return dir, nil
}

// stage writes p durably in a directory that no reader looks at, and returns that.
// The sealed skills that it needs are in their places by then.
func (w *Writer) stage(ctx context.Context, ref pack.Ref, p *pack.Pack) (dir string, err error) {
	staging := filepath.Join(w.Dir(ref), stagingDir)
	if err := os.RemoveAll(staging); err != nil { // a killed writer left it
		return "", err
	}
	dir = filepath.Join(staging, "version")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	var skills []string
	if w.Sealed {
		skills, err = w.writeSealed(dir, ref, p)
	} else {
		err = p.WriteDir(dir)
	}
	if err != nil {
		return "", err
	}
	if err := disk.SyncTree(staging); err != nil {
		return "", err
	}
	if err := context.Cause(ctx); err != nil {
		return "", err
	}
	return dir, w.placeSkills(ref, skills)
}

// tidy removes the staging directory of ref, and its parents if they are empty.
func (w *Writer) tidy(ref pack.Ref) {
	_ = os.RemoveAll(filepath.Join(w.Dir(ref), stagingDir))
	for _, dir := range []string{w.skillsDir(ref), w.Dir(ref), filepath.Dir(w.Dir(ref))} {
		_ = syscall.Rmdir(dir)
	}
}
