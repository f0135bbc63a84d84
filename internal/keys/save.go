package keys

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/term"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
)

// A Storage is a way to keep a key.
type Storage int

const (
	// Safest is the keychain if one answers. Otherwise it is a passphrase if a
	// person is there to choose one, and otherwise envo's master.key.
	Safest Storage = iota
	// Keychain is the OS keychain, and nowhere if that fails.
	Keychain
	// Passphrase encrypts the key under a passphrase that it asks for.
	Passphrase
)

// keychainPatience is how long a keychain may take to say that it is there.
const keychainPatience = 3 * time.Second

// Saved tells where a key went.
type Saved struct {
	// Origin is the name under which Load finds the key.
	Origin string
	// PlaintextCopies are where a key that is now protected still is not.
	PlaintextCopies []string
	// HiddenBy is the origin of another key that Load takes first, if there is one.
	HiddenBy string
}

// Save stores key where Load looks. It never replaces a key, or hides one from Load.
func Save(key *crypto.Key, storage Storage) (Saved, error) {
	if err := checkVacant(key, storage); err != nil {
		return Saved{}, err
	}
	return keeper{}.save(key, storage)
}

// A keeper stores a key where Load looks.
type keeper struct {
	// replace lets the key take the place of one that is there.
	replace bool
}

func (k keeper) save(key *crypto.Key, storage Storage) (saved Saved, err error) {
	switch storage {
	case Safest:
		saved.Origin, err = k.saveSafest(key)
	case Keychain:
		saved.Origin, err = k.saveInKeychain(key)
	case Passphrase:
		saved.Origin, err = k.saveWithPassphrase(key, "New passphrase")
	}
	if err != nil {
		return saved, err
	}
	if saved.Origin != plaintextPath() {
		saved.PlaintextCopies = PlaintextCopies(key)
	}
	if first, _ := Locate(""); first != saved.Origin && first != key.Origin {
		saved.HiddenBy = first
	}
	return saved, nil
}

// SaveFile writes key in plaintext to a new file that only its owner can read.
func SaveFile(key *crypto.Key, path string) (Saved, error) {
	return Saved{Origin: path}, create(path, func(w io.Writer) error { return writeHex(w, key) })
}

func (k keeper) saveSafest(key *crypto.Key) (origin string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), keychainPatience)
	defer cancel()
	if keychainAnswers(ctx) {
		return k.saveInKeychain(key)
	}
	if term.IsTerminal(int(os.Stdin.Fd())) {
		origin, err = k.saveWithPassphrase(key, "Passphrase for the key (empty for none)")
		if !errors.Is(err, errNoPassphrase) && !errors.Is(err, errNoTerminal) {
			return origin, err
		}
	}
	if k.replace {
		return ownPath(), replacePlaintext(key)
	}
	saved, err := SaveFile(key, masterPath())
	return saved.Origin, err
}

func replacePlaintext(key *crypto.Key) error {
	if exists(recordPath()) {
		return message.WithHint(errors.New("your key is protected, and the new one would be in plaintext"),
			"run the command on a terminal and choose a passphrase, or unlock the keychain")
	}
	text := key.Hex()
	defer text.Close()
	text.WriteByte('\n')
	return replaceFile(ownPath(), text.Bytes())
}

func (k keeper) saveInKeychain(key *crypto.Key) (origin string, err error) {
	item, err := deposit(key)
	if err != nil {
		return "", err
	}
	if err := k.saveRecord(record{Keychain: item}); err != nil {
		item.withdraw()
		return "", err
	}
	return keychainOrigin, nil
}

func (k keeper) saveWithPassphrase(key *crypto.Key, label string) (origin string, err error) {
	passphrase, err := newPassphrase(label)
	if err != nil {
		return "", message.WithHint(fmt.Errorf("cannot set the passphrase: %w", err), "nothing was stored; run the command again in a terminal")
	}
	defer passphrase.Close()
	return passphraseOrigin(), k.saveRecord(record{Passphrase: wrap(key, passphrase)})
}

// checkVacant refuses to store a key that would take the place of another.
func checkVacant(key *crypto.Key, storage Storage) error {
	plaintext := plaintextPath()
	switch {
	case exists(recordPath()):
		return errExists(recordPath())
	case !exists(plaintext) || holds(plaintext, key):
		return nil
	case storage == Safest:
		return errExists(plaintext)
	}
	return message.WithHint(fmt.Errorf("this key would hide the one in %s, and packs made with that would no longer open", plaintext),
		"protect that key with `--import --key-file %s`, or add --rotate to keep both", message.ForShell(plaintext))
}

func errExists(path string) error {
	return message.WithHint(fmt.Errorf("%s already exists, and keygen never replaces a key", path),
		"go on using that key, or make another with `envofs keygen --output FILE`; with --rotate, a new or imported key takes over and the old one still opens its packs")
}

func (k keeper) saveRecord(r record) error {
	r.Format = recordFormat
	if k.replace {
		return replaceFile(recordPath(), message.JSON(r))
	}
	return create(recordPath(), func(w io.Writer) error {
		_, err := w.Write(message.JSON(r))
		return err
	})
}

// create makes a private file durably: packs will outlive a key that a power
// cut loses.
func create(path string, write func(io.Writer) error) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("cannot store the key: %w", err)
	}
	err := disk.Create(path, 0o600, func(w io.Writer) error { return cmp.Or(write(w), disk.Sync(path), disk.Sync(dir)) })
	if errors.Is(err, fs.ErrExist) {
		return errExists(path)
	}
	if err != nil {
		return fmt.Errorf("cannot store the key: %w", err)
	}
	return nil
}
