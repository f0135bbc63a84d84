package keys

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/durable"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/quote"
)

// Each Save function returns the origin under which Load will find the key.
// None of them replaces a key, or hides one from Load.

// SaveFile writes key to a new file that only its owner can read. An empty
// path means envo's master.key.
func SaveFile(key *crypto.Key, path string) (origin string, err error) {
	if path == "" {
		if path = masterPath(); exists(recordPath()) {
			return "", errExists(recordPath())
		}
	}
	return path, create(path, func(w io.Writer) error { return Export(w, key) })
}

// SaveInKeychain stores key in the OS keychain, and nowhere if that fails.
func SaveInKeychain(key *crypto.Key) (origin string, err error) {
	if err := checkVacant(key); err != nil {
		return "", err
	}
	item, err := deposit(key)
	if err != nil {
		return "", err
	}
	if err = saveRecord(record{Keychain: item}); err != nil {
		item.withdraw()
	}
	return keychainOrigin, err
}

// SaveWithPassphrase asks for a passphrase and stores key encrypted under it.
func SaveWithPassphrase(key *crypto.Key) (origin string, err error) {
	if err := checkVacant(key); err != nil {
		return "", err
	}
	passphrase, err := newPassphrase()
	if err != nil {
		return "", hint.With(fmt.Errorf("cannot set the passphrase: %w", err), "nothing was stored; run the command again in a terminal")
	}
	defer passphrase.Close()
	return passphraseOrigin(), saveRecord(record{Passphrase: wrap(key, passphrase)})
}

// Export writes key as a line of hex digits.
func Export(w io.Writer, key *crypto.Key) error {
	text := key.Hex()
	defer text.Close()
	text.WriteByte('\n')
	_, err := w.Write(text.Bytes())
	return err
}

// PlaintextCopies lists the known places that hold a loaded key unprotected.
func PlaintextCopies(key *crypto.Key) (places []string) {
	if info, err := os.Stat(key.Origin); key.Origin == keyVariable || err == nil && info.Mode().IsRegular() {
		places = append(places, key.Origin)
	}
	if key.Origin != masterPath() && inMaster(key) {
		places = append(places, masterPath())
	}
	return places
}

func inMaster(key *crypto.Key) bool {
	master, err := inFile(masterPath()).open()
	if err != nil {
		return false
	}
	defer master.Close()
	return master.Equal(key)
}

// checkVacant refuses a record that would take the place of another key.
func checkVacant(key *crypto.Key) error {
	if exists(recordPath()) {
		return errExists(recordPath())
	}
	if exists(masterPath()) && !inMaster(key) {
		return hint.With(fmt.Errorf("this key would hide the one in %s, and packs made with that would no longer open", masterPath()),
			"protect that key with `--import --key-file %s`, or move the file away if no pack needs it", quote.Shell(masterPath()))
	}
	return nil
}

func errExists(path string) error {
	return hint.With(fmt.Errorf("%s already exists, and keygen never replaces a key", path),
		"go on using that key, or make another with `envofs keygen --output FILE`")
}

func saveRecord(r record) error {
	r.Format = recordFormat
	return create(recordPath(), func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(r)
	})
}

// create makes a private file durably: packs will outlive a key that a power
// cut loses.
func create(path string, write func(io.Writer) error) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("cannot store the key: %w", err)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return errExists(path)
	} else if err != nil {
		return fmt.Errorf("cannot store the key: %w", err)
	}
	if err := cmp.Or(write(file), file.Sync(), file.Close(), durable.Sync(dir)); err != nil {
		_ = os.Remove(path) // the first error says more
		return fmt.Errorf("cannot store the key: %w", err)
	}
	return nil
}
