package crypto

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"runtime"
)

// VaultOverhead is how much longer Vault.Seal makes its input.
const VaultOverhead = ivSize + Overhead

// A Vault seals binary data with AES-256-GCM, for files that only envofs reads.
// Its key is derived from a Key, and it works on after that Key is closed.
type Vault struct{ aead cipher.AEAD }

// Vault returns the vault of k.
func (k *Key) Vault() *Vault {
	derived := k.derive("envofs vault", keySize)
	defer clear(derived)
	block, _ := aes.NewCipher(derived)             // fails only on a bad size
	aead, _ := cipher.NewGCMWithRandomNonce(block) // fails only for other ciphers
	return &Vault{aead}
}

// Alias returns a file name for label. Without k, it tells nothing of label.
func (k *Key) Alias(label string) string {
	return hex.EncodeToString(k.derive("envofs alias "+label, 16))
}

func (k *Key) derive(purpose string, size int) []byte {
	defer runtime.KeepAlive(k)
	derived, err := hkdf.Expand(sha256.New, k.raw.Bytes(), purpose, size)
	if err != nil || len(k.raw.Bytes()) == 0 {
		panic("crypto: key used after Close")
	}
	return derived
}

// Seal appends to dst the encryption of plain, bound to context.
// To work in place, dst is plain[:0].
func (v *Vault) Seal(dst, plain []byte, context string) []byte {
	return v.aead.Seal(dst, nil, plain, []byte(context))
}

// Open authenticates sealed, and appends its plaintext to dst.
// To work in place, dst is sealed[:0].
func (v *Vault) Open(dst, sealed []byte, context string) ([]byte, error) {
	plain, err := v.aead.Open(dst, nil, sealed, []byte(context))
	if err != nil {
		return nil, ErrMismatch
	}
	return plain, nil
}
