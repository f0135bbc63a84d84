package crypto

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"runtime"
)

const keySize = 32

// ErrMalformedKey is returned by ParseKey.
var ErrMalformedKey = errors.New("it is not 64 hex digits")

// A Key opens and seals Boxes.
type Key struct {
	// Origin tells a user where the key was found, such as "ENVO_KEY".
	Origin string

	raw    Secret
	former []*Key // see Keys
}

// NewKey returns a random key.
func NewKey() *Key {
	key := new(Key)
	rand.Read(key.raw.Extend(keySize))
	return key
}

// collectedKey returns a key that has no one owner, and so is wiped by the collector.
func collectedKey(raw []byte, origin string) *Key {
	key := &Key{Origin: origin}
	key.raw.Write(raw)
	runtime.SetFinalizer(key, (*Key).Close)
	return key
}

// withBytes keeps the collector from wiping k while use runs.
func (k *Key) withBytes(use func(raw []byte)) {
	use(k.raw.Bytes())
	runtime.KeepAlive(k)
}

// ParseKey reads 64 hex digits, ignoring white space around them.
func ParseKey(text []byte, origin string) (*Key, error) {
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF")))
	if len(text) != hex.EncodedLen(keySize) {
		return nil, ErrMalformedKey
	}
	key := &Key{Origin: origin}
	if _, err := hex.Decode(key.raw.Extend(keySize), text); err != nil {
		key.Close()
		return nil, ErrMalformedKey // err would quote a character
	}
	return key, nil
}

// Hex returns the key in the form that ParseKey reads.
func (k *Key) Hex() *Secret {
	text := NewSecret(hex.EncodedLen(keySize))
	k.withBytes(func(raw []byte) { hex.Encode(text.Bytes(), raw) })
	return text
}

// Equal reports whether two keys open the same boxes.
func (k *Key) Equal(other *Key) bool {
	defer runtime.KeepAlive(k)
	defer runtime.KeepAlive(other)
	return subtle.ConstantTimeCompare(k.raw.Bytes(), other.raw.Bytes()) == 1
}

// Close wipes the key, if there is one, and those that it has replaced.
func (k *Key) Close() {
	if k == nil {
		return
	}
	for _, key := range k.Keys() {
		key.raw.Close()
	}
}

// String returns the key's origin, never the key.
func (k Key) String() string { return "the key from " + k.Origin }

// Format prints String for every verb.
func (k Key) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, k.String()) }

// MarshalText fails, and with it every encoder.
func (k Key) MarshalText() ([]byte, error) { return k.raw.MarshalText() }

func (k *Key) aead() cipher.AEAD {
	defer runtime.KeepAlive(k)
	block, err := aes.NewCipher(k.raw.Bytes())
	if err != nil {
		panic("crypto: key used after Close")
	}
	aead, _ := cipher.NewGCM(block) // fails only for other ciphers
	return aead
}
