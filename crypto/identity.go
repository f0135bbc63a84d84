package crypto

import (
	"bytes"
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/hpke"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"slices"
	"strings"
	"sync"
)

const (
	identityPrefix = "envofs1"
	publicKeySize  = 32
	checksumSize   = 6
	// WrappedSize is the length of what Identity.Wrap returns.
	WrappedSize = publicKeySize + keySize + Overhead
)

// Base32 spells identities and other public names, in lower case and without padding.
var Base32 = sync.OnceValue(func() *base32.Encoding {
	return base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)
})

// An Identity is the public side of a Key. It checks the Key's signatures, and
// wraps other keys for it.
type Identity struct {
	Signing  [publicKeySize]byte // Ed25519
	Wrapping [publicKeySize]byte // X25519
}

// Identity returns the identity of k.
func (k *Key) Identity() Identity {
	private := k.signingKey()
	defer clear(private)
	return Identity{[publicKeySize]byte(private[ed25519.SeedSize:]), k.WrappingKey()}
}

// WrappingKey returns Identity().Wrapping alone, which spares a reader the tables
// that Ed25519 builds before it first signs.
func (k *Key) WrappingKey() [publicKeySize]byte {
	return [publicKeySize]byte(k.unwrappingKey().PublicKey().Bytes())
}

func (k *Key) signingKey() ed25519.PrivateKey {
	seed := k.derive("envofs signing key", ed25519.SeedSize)
	defer clear(seed)
	return ed25519.NewKeyFromSeed(seed)
}

func (k *Key) unwrappingKey() hpke.PrivateKey {
	seed := k.derive("envofs wrapping key", keySize)
	defer clear(seed)
	private, _ := hpke.DHKEM(ecdh.X25519()).NewPrivateKey(seed) // fails only on a bad size
	return private
}

// Sign returns the Ed25519 signature of message.
func (k *Key) Sign(message []byte) []byte {
	private := k.signingKey()
	defer clear(private)
	return ed25519.Sign(private, message)
}

// Signed reports whether signature is that of message, by the key of id.
func (id Identity) Signed(message, signature []byte) bool {
	return ed25519.Verify(id.Signing[:], message, signature)
}

// PrepareToVerify has Ed25519 build its tables on another core. They cost six times
// as much as the first call of Signed itself.
var PrepareToVerify = sync.OnceFunc(func() {
	go Identity{Signing: [publicKeySize]byte{1}}.Signed(nil, make([]byte, ed25519.SignatureSize))
})

// Wrap encrypts key for the holder of id with HPKE, bound to context.
func (id Identity) Wrap(key *Key, context string) (wrapped []byte, err error) {
	public, err := hpke.DHKEM(ecdh.X25519()).NewPublicKey(id.Wrapping[:])
	if err != nil {
		return nil, err
	}
	key.withBytes(func(raw []byte) {
		wrapped, err = hpke.Seal(public, hpke.HKDFSHA256(), hpke.AES256GCM(), []byte(context), raw)
	})
	return wrapped, err
}

// Unwrap returns the key that was wrapped for k's identity. It is wiped once
// nothing refers to it, and need not be closed.
func (k *Key) Unwrap(wrapped []byte, context, origin string) (key *Key, err error) {
	Discreetly(func() {
		raw, failure := hpke.Open(k.unwrappingKey(), hpke.HKDFSHA256(), hpke.AES256GCM(), []byte(context), wrapped)
		defer clear(raw)
		if failure != nil || len(raw) != keySize {
			err = ErrMismatch
			return
		}
		key = collectedKey(raw, origin)
	})
	return key, err
}

func checksum(publicKeys []byte) []byte {
	sum := sha256.Sum256(publicKeys)
	return sum[:checksumSize]
}

// String returns the line that `envofs id` prints.
func (id Identity) String() string {
	publicKeys := slices.Concat(id.Signing[:], id.Wrapping[:])
	return identityPrefix + Base32().EncodeToString(slices.Concat(publicKeys, checksum(publicKeys)))
}

// MarshalText writes String.
func (id Identity) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (id *Identity) UnmarshalText(text []byte) (err error) {
	*id, err = ParseIdentity(string(text))
	return err
}

// ParseIdentity reads what String wrote. Its errors do not repeat text, which may
// be a key that was pasted in the wrong place.
func ParseIdentity(text string) (Identity, error) {
	const size = 2*publicKeySize + checksumSize
	encoded, hasPrefix := strings.CutPrefix(text, identityPrefix)
	if !hasPrefix {
		return Identity{}, errors.New("it does not start with " + identityPrefix)
	}
	if len(encoded) != Base32().EncodedLen(size) {
		return Identity{}, errors.New("it is cut short, or has something added")
	}
	raw, err := Base32().DecodeString(encoded)
	if err != nil || len(raw) != size || !bytes.Equal(checksum(raw[:2*publicKeySize]), raw[2*publicKeySize:]) {
		return Identity{}, errors.New("it has a wrong character")
	}
	return Identity{[publicKeySize]byte(raw), [publicKeySize]byte(raw[publicKeySize:])}, nil
}
