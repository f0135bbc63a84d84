// Package keys finds the key that opens a user's packs, and stores a new one.
// It also has the prompt at which a person types a secret.
package keys

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/term"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/secret/shape"
)

const (
	keyVariable = "ENVO_KEY"
	maxKeyText  = 4096 // leaves room for white space around the digits
)

// ErrNone means that no key is set up, as opposed to one that cannot be used.
var ErrNone = errors.New("there is no key")

// Load returns the first key of: keyFile ("-" is stdin), ENVO_KEY, the systemd
// credential envofs.key, a keychain or passphrase key, own.key, and envo's
// master.key. It comes with the keys that it has replaced.
// A key that cannot be used is an error, never a reason to try the next.
func Load(keyFile string) (*crypto.Key, error) {
	found, err := find(keyFile)
	if err != nil {
		return nil, err
	}
	return found.load()
}

// LoadQuietly is Load for a caller that can do without a key. It fails
// where Load might involve the user.
func LoadQuietly() (*crypto.Key, error) {
	found, err := find("")
	if err != nil {
		return nil, err
	}
	if found.locked {
		return nil, fmt.Errorf("the key from %s was left locked", found.origin)
	}
	return found.load()
}

// Locate says where Load would take the key from, and whether what is there is
// well formed. It asks for nothing and unlocks nothing.
func Locate(keyFile string) (origin string, err error) {
	found, err := find(keyFile)
	if err != nil || found.locked {
		return found.origin, err
	}
	key, err := found.open()
	key.Close()
	return found.origin, err
}

// A place is where a key was found.
type place struct {
	origin string
	locked bool // opening it may involve the user
	open   func() (*crypto.Key, error)
}

// masterPath is where envo keeps its key.
func masterPath() string { return filepath.Join(disk.EnvoDir(), "master.key") }

// ownPath is where a plaintext key goes that replaces another. envo may still need master.key.
func ownPath() string { return filepath.Join(disk.ConfigDir(), "own.key") }

func find(keyFile string) (place, error) {
	if keyFile == "-" {
		return onStdin(), nil
	}
	if keyFile != "" {
		return inFile(keyFile), nil
	}
	if text := os.Getenv(keyVariable); text != "" {
		return inText(keyVariable, strings.NewReader(text)), nil
	}
	if dir := os.Getenv("CREDENTIALS_DIRECTORY"); dir != "" && exists(filepath.Join(dir, "envofs.key")) {
		return inFile(filepath.Join(dir, "envofs.key")), nil
	}
	return findStored()
}

// findStored returns the place of a key that keygen has stored.
func findStored() (place, error) {
	if exists(recordPath()) {
		return inRecord()
	}
	if path := plaintextPath(); exists(path) {
		return inFile(path), nil
	}
	return place{}, message.WithHint(ErrNone,
		"make your own with `envofs keygen`, and to join a team send a writer the line that `envofs id` prints; "+
			"if the team shares one key, pipe that to `envofs keygen --import --key-file -` instead, or set ENVO_KEY")
}

// plaintextPath returns the plaintext file that Load comes to.
func plaintextPath() string {
	if exists(ownPath()) {
		return ownPath()
	}
	return masterPath()
}

// exists also holds for a file that cannot be reached or a link that dangles,
// so that the user hears why, and no other key is taken in its place.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !disk.IsAbsent(err)
}

func inText(origin string, r io.Reader) place {
	return place{origin: origin, open: func() (*crypto.Key, error) { return read(r, origin) }}
}

func onStdin() place {
	const origin = "standard input"
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return inText(origin, os.Stdin)
	}
	return place{origin, true, func() (*crypto.Key, error) {
		text, err := Prompt("Key")
		if err != nil {
			return nil, fmt.Errorf("cannot read the key: %w", err)
		}
		defer text.Close()
		return parse(text.Bytes(), origin)
	}}
}

func inFile(path string) place {
	if _, err := os.Lstat(path); err != nil && shape.LooksLikeKey(path) {
		return place{origin: "--key-file", open: func() (*crypto.Key, error) {
			return nil, message.WithHint(errors.New("--key-file takes a path, and was given what looks like a key"),
				"put the key in ENVO_KEY or pipe it to --key-file -, and take this command out of your shell's history")
		}}
	}
	// A mount's server tells where its key is, and runs in another directory.
	if absolute, err := disk.Absolute(path); err == nil {
		path = absolute
	}
	return place{origin: path, open: func() (*crypto.Key, error) {
		file, err := os.Open(path)
		if err != nil {
			return nil, message.WithHint(fmt.Errorf("cannot read the key: %w", err), "name a key file that you can read with --key-file")
		}
		defer file.Close()
		return read(file, path)
	}}
}

func read(r io.Reader, origin string) (*crypto.Key, error) {
	text, err := crypto.ReadSecret(r, maxKeyText)
	if errors.Is(err, crypto.ErrTooLong) {
		return nil, malformed(origin)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the key: %w", err)
	}
	defer text.Close()
	return parse(text.Bytes(), origin)
}

func parse(text []byte, origin string) (*crypto.Key, error) {
	key, err := crypto.ParseKey(text, origin)
	if err != nil {
		return nil, malformed(origin)
	}
	return key, nil
}

func malformed(origin string) error {
	return message.WithHint(fmt.Errorf("the key from %s is malformed: %w", origin, crypto.ErrMalformedKey),
		"copy it again, without quotes; `envofs keygen --export` pipes it from a machine that has it")
}
