package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/pack"
)

// skillsDir holds the sealed skills that the versions of ref share.
func (s PackStore) skillsDir(ref pack.Ref) string { return filepath.Join(s.Dir(ref), pack.SkillsDir) }

// writeSealed writes a sealed version in dir. The skills that the store lacks go
// beside dir, and their paths are returned.
func (w *Writer) writeSealed(dir string, ref pack.Ref, p *pack.Pack) (skills []string, err error) {
	key := p.Key()
	byName := map[string]*pack.Tree{} // two skills may have the same files
	var names []string
	for _, tree := range p.Skills() {
		if name := tree.SealedName(key); byName[name] == nil {
			byName[name] = tree
			names = append(names, name)
		}
	}
	skills = make([]string, len(names))
	err = crypto.InParallel(len(names), func(i int) error {
		tree := byName[names[i]]
		if p.SealedIn(w.skillsDir(ref), tree) {
			return nil
		}
		skills[i] = filepath.Join(filepath.Dir(dir), names[i])
		return disk.Create(skills[i], 0o644, func(w io.Writer) error { return tree.WriteSealed(w, key) })
	})
	if err != nil {
		return nil, err
	}
	skills = slices.DeleteFunc(skills, func(path string) bool { return path == "" })
	return skills, os.WriteFile(filepath.Join(dir, pack.SealedFile), p.Sealed(), 0o644)
}

// placeSkills moves sealed skills to where versions look for them. One that
// replaces a damaged file mends every version that holds it.
func (w *Writer) placeSkills(ref pack.Ref, paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	dir := w.skillsDir(ref)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, path := range paths {
		if err := os.Rename(path, filepath.Join(dir, filepath.Base(path))); err != nil {
			return err
		}
	}
	if err := disk.Sync(dir); err != nil {
		return err
	}
	return disk.Sync(w.Dir(ref))
}

// Plaintext names, as REF@N, the versions that have skills which are not sealed.
func (s PackStore) Plaintext() (names []string) {
	refs, _ := s.Refs()
	for _, ref := range refs {
		entries, _ := os.ReadDir(s.Dir(ref))
		for _, entry := range entries {
			number, isVersion := pack.ParseVersionDir(entry.Name())
			if !isVersion {
				continue
			}
			if skills, _ := os.ReadDir(filepath.Join(s.VersionDir(ref, number), pack.SkillsDir)); len(skills) > 0 {
				names = append(names, fmt.Sprintf("%v@%d", ref, number))
			}
		}
	}
	return names
}

// SealAll gives the sealed form to each pack directory of the store that keyring
// opens. It returns how many it sealed, and why others stay as they are.
//
// A version's sealed file is in place, and has been read back, before any of its
// other files goes. Readers prefer that file, so a kill at any step loses nothing.
func (w *Writer) SealAll(ctx context.Context, keyring pack.Keyring) (sealed int, problems []error) {
	refs, err := w.Refs()
	if err != nil {
		return 0, []error{err}
	}
	for _, ref := range refs {
		versions, _ := w.Versions(ref)
		for _, number := range versions.Numbers {
			if ctx.Err() != nil {
				break // the next writer goes on from here
			}
			did, err := w.seal(ctx, ref, number, keyring)
			if did {
				sealed++
				runtime.GC() // a pack's memory is outside the heap, and would pile up
			}
			if errors.Is(err, crypto.ErrMismatch) {
				continue // it waits for a pack with its own key
			}
			if err != nil {
				problems = append(problems, fmt.Errorf("%v@%d stays unsealed: %w", ref, number, err))
			}
		}
		w.tidy(ref)
	}
	return sealed, problems
}

func (w *Writer) seal(ctx context.Context, ref pack.Ref, number int, keyring pack.Keyring) (did bool, err error) {
	dir := w.VersionDir(ref, number)
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return false, err // what a symlink leads to is not the store's to change
	}
	entries, err := os.ReadDir(dir)
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return entry.Name() == pack.SealedFile })
	if err != nil || len(entries) == 0 {
		return false, err
	}
	if pack.IsSealed(dir) { // a killed writer got this far
		err = readBack(dir, keyring)
	} else {
		err = w.addSealedFile(ctx, ref, dir, keyring)
	}
	if err != nil {
		return false, err
	}
	if err := disk.Sync(dir); err != nil {
		return false, err
	}
	for _, entry := range entries {
		if err := os.RemoveAll(filepath.Join(dir, entry.Name())); err != nil {
			return false, err
		}
	}
	return true, nil
}

// addSealedFile gives a pack directory its sealed form too, or leaves it as it was.
func (w *Writer) addSealedFile(ctx context.Context, ref pack.Ref, dir string, keyring pack.Keyring) error {
	p, err := pack.OpenDir(dir, keyring)
	if err != nil {
		return err
	}
	staged, err := w.stage(ctx, ref, p)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, pack.SealedFile)
	if err := os.Rename(filepath.Join(staged, pack.SealedFile), path); err != nil {
		return err
	}
	if err := readBack(dir, keyring); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func readBack(dir string, keyring pack.Keyring) error {
	p, err := pack.OpenDir(dir, keyring)
	if err != nil {
		return err
	}
	skills := p.Skills()
	return crypto.InParallel(len(skills), func(i int) error { return skills[i].Verify() })
}
