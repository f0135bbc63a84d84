package keys

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
)

// formerPath is where the keys that key has replaced are sealed. The name goes by
// the key, so the file is found wherever that is kept.
func formerPath(key *crypto.Key) string {
	return filepath.Join(disk.ConfigDir(), "former", key.Alias("former keys"))
}

// load opens the key in a place, with those that it has replaced.
func (p place) load() (*crypto.Key, error) {
	key, err := p.open()
	if err != nil {
		return nil, err
	}
	sealed, err := os.ReadFile(formerPath(key))
	if disk.IsAbsent(err) || errors.Is(err, os.ErrPermission) { // a service may have a key and no home
		return key, nil
	}
	if err == nil && key.OpenFormer(sealed) != nil {
		err = errors.New(formerPath(key) + " is damaged")
	}
	if err != nil {
		key.Close()
		return nil, message.WithHint(fmt.Errorf("cannot read your former keys: %w", err),
			"restore the file from a backup, or move it away to go on without the packs that only they open")
	}
	return key, nil
}

// Rotate stores key in the place of old, which stays sealed under it and goes on
// opening what it opened. output names a new file for the key, and otherwise it goes
// where Load looks. Until the last step, which is atomic, old is the key in use.
func Rotate(key, old *crypto.Key, storage Storage, output string) (Saved, error) {
	if key.Equal(old) {
		return Saved{}, message.WithHint(errors.New("the key to import is the one in use"), "name the new one with --key-file")
	}
	key.Replace(old)
	if output == "" {
		if err := inherit(key); err != nil {
			return Saved{}, err
		}
	}
	if err := replaceFile(formerPath(key), key.SealFormer()); err != nil {
		return Saved{}, err
	}
	if output != "" {
		return SaveFile(key, output)
	}
	return keeper{replace: true}.save(key, storage)
}

// inherit gives key the one that is stored for this user, which it is about to
// replace. That differs from the key in use if ENVO_KEY or --key-file came first.
func inherit(key *crypto.Key) error {
	found, err := findStored()
	if errors.Is(err, ErrNone) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, former := range key.Keys() {
		if former.Origin == found.origin { // it need not be unlocked twice
			return nil
		}
	}
	stored, err := found.load()
	if err != nil {
		return err
	}
	key.Replace(stored)
	return nil
}

func replaceFile(path string, content []byte) error {
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		err = disk.Replace(path, content, 0o600)
	}
	if err == nil {
		err = disk.Sync(filepath.Dir(filepath.Dir(path)))
	}
	if err != nil {
		return fmt.Errorf("cannot store the key: %w", err)
	}
	return nil
}
