package keys

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
)

const recordFormat = "envofs-key-v1"

// A record says how to reach a key that is not on disk in plaintext. It has
// one of Keychain and Passphrase.
type record struct {
	Format     string        `json:"format"`
	Keychain   *keychainItem `json:"keychain,omitempty"`
	Passphrase *wrappedKey   `json:"passphrase,omitempty"`
}

func recordPath() string { return filepath.Join(disk.ConfigDir(), "key.json") }

func inRecord() (place, error) {
	path := recordPath()
	text, err := os.ReadFile(path)
	if err != nil {
		return place{origin: path}, fmt.Errorf("cannot read the key: %w", err)
	}
	var r record
	err = json.Unmarshal(text, &r)
	switch {
	case r.Format != "" && r.Format != recordFormat:
		return place{origin: path}, message.WithHint(
			fmt.Errorf("%s has the format %.40q, and this envofs reads %s", path, r.Format, recordFormat),
			"a newer envofs may read it")
	case err != nil || r.Format == "":
	case r.Keychain != nil && r.Keychain.Account != "":
		return place{keychainOrigin, true, r.Keychain.fetch}, nil
	case r.Passphrase != nil && r.Passphrase.valid():
		return place{passphraseOrigin(), true, r.Passphrase.unlock}, nil
	}
	return place{origin: path}, message.WithHint(errors.New(path+" is damaged"),
		"restore it from a backup, or give the key in ENVO_KEY or --key-file")
}
