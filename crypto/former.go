package crypto

import (
	"bytes"
	"errors"
	"slices"
)

const formerFormat = "envofs-former-v1\n"

// Keys returns k and then the keys that it has replaced, latest first. What was
// sealed with one of those is still its holder's to open.
func (k *Key) Keys() []*Key { return append([]*Key{k}, k.former...) }

// Replace makes k the successor of old, and of the keys that old has replaced.
// Those are k's to close from here on.
func (k *Key) Replace(old *Key) {
	for _, key := range old.Keys() {
		if !slices.ContainsFunc(k.Keys(), key.Equal) {
			k.former = append(k.former, key)
		}
	}
}

// SealFormer returns the keys that k has replaced, sealed under k, or nil if there are none.
func (k *Key) SealFormer() (sealed []byte) {
	if len(k.former) == 0 {
		return nil
	}
	Discreetly(func() {
		var plain Secret
		defer plain.Close()
		for _, key := range k.former {
			key.withBytes(func(raw []byte) { plain.Write(raw) })
		}
		sealed = k.Vault().Seal([]byte(formerFormat), plain.Bytes(), formerFormat)
	})
	return sealed
}

// OpenFormer gives k the keys that SealFormer has sealed.
func (k *Key) OpenFormer(sealed []byte) (err error) {
	if len(sealed) == 0 {
		return nil
	}
	work := NewSecret(len(sealed))
	defer work.Close()
	Discreetly(func() {
		var plain []byte
		plain, err = k.Vault().Open(work.Bytes()[:0], bytes.TrimPrefix(sealed, []byte(formerFormat)), formerFormat)
		for raw := range slices.Chunk(plain, keySize) {
			k.former = append(k.former, collectedKey(raw, "before `envofs keygen --rotate`"))
		}
	})
	return err
}

// OpenOwnBox decrypts into work a box that key has sealed, or one that it has replaced.
func OpenOwnBox(work *Secret, key *Key, context string, text []byte) (plain []byte, err error) {
	for _, key := range key.Keys() {
		work.Truncate(0)
		work.Write(text)
		plain, err = OpenBox(key, context, work.Bytes())
		if !errors.Is(err, ErrMismatch) {
			break
		}
	}
	return plain, err
}
