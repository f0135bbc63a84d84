package author

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
)

// ExportDir writes a pack as a pack directory, whole or not at all, and returns it.
// dir must be absent or empty, and its parent must exist.
func ExportDir(ctx context.Context, open Opener, loadKey func() (*crypto.Key, error), dir string) (*pack.Pack, error) {
	p, err := open.forPerson("export")
	if err != nil {
		return nil, err
	}
	key, err := loadKey() // a member's own, which is not the pack's and must be in no skill either
	if err != nil {
		return nil, err
	}
	return p, writeDir(ctx, p, key, dir)
}

func writeDir(ctx context.Context, p *pack.Pack, key *crypto.Key, dir string) error {
	dir, err := disk.Absolute(dir)
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if len(entries) > 0 || errors.Is(err, syscall.ENOTDIR) {
		return message.WithHint(fmt.Errorf("%s is there already, and is not an empty directory", dir), "give --output a new name")
	}
	existed := err == nil
	if err := checkSkills(p, key); err != nil {
		return err
	}
	if err := writeWhole(ctx, p, dir, existed); err != nil {
		return fmt.Errorf("cannot write %s: %w", dir, err)
	}
	return nil
}

// writeWhole keeps a directory that exists, since it may be someone's current one
// or a mountpoint. Readers wait for the manifest, so that is moved in last.
func writeWhole(ctx context.Context, p *pack.Pack, dir string, existed bool) error {
	if !existed {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		defer syscall.Rmdir(dir) //nolint:errcheck // it goes only if it stayed empty
	}
	staging := filepath.Join(dir, ".envofs+unfinished")
	if err := os.Mkdir(staging, 0o755); err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	if err := p.WriteDir(staging); err != nil {
		return err
	}
	if err := disk.SyncTree(staging); err != nil {
		return err
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	entries, err := os.ReadDir(staging)
	if err != nil {
		return err
	}
	moveIn := func(name string) error { return os.Rename(filepath.Join(staging, name), filepath.Join(dir, name)) }
	for _, entry := range entries {
		if entry.Name() == pack.ManifestFile {
			continue
		}
		if err := moveIn(entry.Name()); err != nil {
			return err
		}
	}
	if err := moveIn(pack.ManifestFile); err != nil {
		return err
	}
	return disk.Sync(dir)
}
