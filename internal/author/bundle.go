package author

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/members"
)

// A bundleFile is the file of --bundle, while no other envofs may write it.
type bundleFile struct {
	// name is the path that readers know, and path is where its symlinks lead.
	name, path string
	unlock     func()
	staged     *disk.Staged
}

// lockBundle waits for its turn at a bundle file. It returns nil if name is empty.
// Authors with different stores may share the file, so the store's lock is not enough.
func lockBundle(name string) (b *bundleFile, err error) {
	if name == "" {
		return nil, nil
	}
	b = &bundleFile{}
	b.name, err = disk.Absolute(name)
	if err != nil {
		return nil, err
	}
	b.path, err = filepath.EvalSymlinks(b.name)
	if err != nil {
		b.path = b.name // it does not exist yet, or opening it will say what is wrong
	}
	b.unlock, err = disk.LockDir(filepath.Dir(b.path), 2*time.Minute)
	if errors.As(err, new(*os.SyscallError)) { // as on NFS, which cannot lock a directory
		b.unlock, err = func() {}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write the bundle %s: %w", name, err)
	}
	return b, nil
}

func (b *bundleFile) close() {
	if b == nil {
		return
	}
	if b.staged != nil {
		b.staged.Discard()
	}
	b.unlock()
}

// open returns the version of ref in the file, or nil if that is absent or empty.
// Anything else at that path is an error, so that it is never replaced.
func (b *bundleFile) open(ctx context.Context, ref pack.Ref, key *crypto.Key, trust string) (*source.Offer, error) {
	info, err := os.Stat(b.path)
	if disk.IsAbsent(err) || err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return nil, nil
	}
	spec := source.InBundle(b.name, ref)
	spec.Trust = trust
	offer, err := source.OpenToWrite(ctx, spec, key, nil)
	if err != nil && !errors.Is(err, pack.ErrGitConflict) && !errors.Is(err, members.ErrNotAMember) {
		err = orElse(err, "give --bundle another file name, since this file is not replaced")
	}
	return offer, err
}

// stage writes p's bundle beside the file, ready to take its place.
func (b *bundleFile) stage(p *pack.Pack) error {
	bundle, err := p.SealBundle(p.Key(), pack.Ref{})
	if err != nil {
		return err
	}
	defer bundle.Close()
	b.staged, err = disk.StageStream(b.path, 0o644, func(w io.Writer) error {
		_, err := io.Copy(w, bundle)
		return err
	})
	return err
}
