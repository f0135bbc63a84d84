package keys

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"

	"golang.org/x/crypto/argon2"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
)

const saltSize = 16

// A wrappedKey is a key in a SecretBox, whose own key comes from a passphrase.
type wrappedKey struct {
	KDF       string          `json:"kdf"`
	Passes    uint32          `json:"passes"`
	MemoryKiB uint32          `json:"memoryKiB"`
	Lanes     uint8           `json:"lanes"`
	Salt      []byte          `json:"salt"`
	Box       json.RawMessage `json:"box"`
}

var errNoPassphrase = errors.New("it is empty")

// newPassphrase asks twice, since a typing mistake would lose the key.
func newPassphrase(label string) (*crypto.Secret, error) {
	first, err := Prompt(label)
	if err != nil {
		return nil, err
	}
	defer first.Close()
	if len(first.Bytes()) == 0 {
		return nil, errNoPassphrase
	}
	again, err := Prompt("The same again")
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(first.Bytes(), again.Bytes()) {
		again.Close()
		return nil, errors.New("the two differ")
	}
	return again, nil
}

// wrap uses the costs that RFC 9106 recommends where memory is limited.
func wrap(key *crypto.Key, passphrase *crypto.Secret) *wrappedKey {
	w := &wrappedKey{KDF: "argon2id", Passes: 3, MemoryKiB: 64 << 10, Lanes: 4, Salt: make([]byte, saltSize)}
	rand.Read(w.Salt)
	wrapper, text := w.derive(passphrase), key.Hex()
	defer wrapper.Close()
	defer text.Close()
	w.Box = crypto.SealBox(wrapper, recordFormat, text.Bytes()).Compact()
	return w
}

func passphraseOrigin() string { return recordPath() + " (passphrase)" }

// valid bounds the costs, so that a damaged file cannot exhaust the machine.
func (w wrappedKey) valid() bool {
	_, err := crypto.ParseBox(bytes.Clone(w.Box))
	return err == nil && w.KDF == "argon2id" && len(w.Salt) >= saltSize &&
		w.Passes >= 1 && w.Passes <= 16 && w.Lanes >= 1 && w.MemoryKiB <= 1<<20
}

func (w wrappedKey) unlock() (*crypto.Key, error) {
	passphrase, err := Prompt("Passphrase for the envofs key")
	if err != nil {
		return nil, message.WithHint(fmt.Errorf("cannot ask for the key's passphrase: %w", err),
			"type it in a terminal, or give the key in ENVO_KEY or --key-file")
	}
	defer passphrase.Close()
	return w.unwrap(passphrase)
}

func (w wrappedKey) unwrap(passphrase *crypto.Secret) (*crypto.Key, error) {
	var text crypto.Secret
	defer text.Close()
	text.Write(w.Box)
	wrapper := w.derive(passphrase)
	defer wrapper.Close()
	plain, err := crypto.OpenBox(wrapper, recordFormat, text.Bytes())
	if err != nil {
		return nil, errors.New("the passphrase is wrong, or " + recordPath() + " was altered")
	}
	return parse(plain, passphraseOrigin())
}

func (w wrappedKey) derive(passphrase *crypto.Secret) *crypto.Key {
	defer debug.FreeOSMemory() // a mount must not keep Argon2's working memory
	raw := argon2.IDKey(passphrase.Bytes(), w.Salt, w.Passes, w.MemoryKiB, w.Lanes, 32)
	defer clear(raw)
	text := crypto.NewSecret(hex.EncodedLen(len(raw)))
	defer text.Close()
	hex.Encode(text.Bytes(), raw)
	key, _ := crypto.ParseKey(text.Bytes(), "the passphrase") // it is 64 hex digits
	return key
}
