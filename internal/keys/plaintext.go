package keys

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
)

// PlaintextCopies lists the known places that hold a loaded key unprotected:
// ENVO_KEY if it came from there, and the paths of files.
func PlaintextCopies(key *crypto.Key) (places []string) {
	if key.Origin == keyVariable || holds(key.Origin, key) {
		places = append(places, key.Origin)
	}
	for _, path := range []string{ownPath(), masterPath()} {
		if key.Origin != path && holds(path, key) {
			places = append(places, path)
		}
	}
	return places
}

// PlaintextFiles returns the keys that lie in plaintext where Load would look,
// whether or not another comes first. The caller closes them.
func PlaintextFiles(keyFile string) (found []*crypto.Key) {
	first, _ := find(keyFile)
	paths := []string{ownPath(), masterPath()}
	if !slices.Contains(paths, first.origin) {
		paths = slices.Insert(paths, 0, first.origin)
	}
	for _, path := range paths {
		if key := readRegular(path); key != nil {
			found = append(found, key)
		}
	}
	return found
}

// HowToProtect says how to do without the plaintext key in a file.
func HowToProtect(file string) string {
	if exists(recordPath()) {
		return "keep it in a password manager and pipe it to `--key-file -`, unless " + recordPath() + " already stands for it"
	}
	return "run `envofs keygen --import --key-file " + message.ForShell(file) + "` on a terminal, for the keychain or a passphrase"
}

func holds(path string, key *crypto.Key) bool {
	stored := readRegular(path)
	defer stored.Close()
	return stored != nil && stored.Equal(key)
}

// readRegular returns the key in the file at an absolute path, or nil. It leaves
// a pipe alone, which could block and can be read only once.
func readRegular(path string) *crypto.Key {
	if info, err := os.Stat(path); !filepath.IsAbs(path) || err != nil || !info.Mode().IsRegular() {
		return nil
	}
	key, _ := inFile(path).open()
	return key
}

// Rereadable returns the absolute path of a key file, or "" if it cannot be read a
// second time, as stdin and <(…) cannot.
func Rereadable(file string) (string, error) {
	info, err := os.Stat(file)
	regular := err == nil && info.Mode().IsRegular()
	if !regular || strings.HasPrefix(file, "/dev/fd/") {
		return "", nil
	}
	return disk.Absolute(file)
}
