package pack

import (
	"errors"
	"slices"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/pack/members"
)

// A Keyring is what a person holds to open packs. A *crypto.Key is one. The keys
// stay the Keyring's to close.
type Keyring interface {
	// Keys returns at least one key, the one in use first.
	Keys() []*crypto.Key
}

// A RememberingKeyring also knows the lists of members that were checked before,
// so that opening a pack costs one signature however long its list has grown.
type RememberingKeyring interface {
	Keyring
	Checked(environment string) []*members.List
}

// An access is the way into one pack.
type access struct {
	key     *crypto.Key
	members *members.List // nil for a pack with a shared key
	// digests has those of the files that were hashed on their way in, which saves
	// decrypting them once more for the signature.
	digests map[string]Digest
}

// unlock finds the key of a pack, from the list of members that came with it. If
// none did, the key is the one of the keyring that fits.
func unlock(keyring Keyring, list []byte, fits func(*crypto.Key) bool) (a access, err error) {
	keys := keyring.Keys()
	if len(list) == 0 {
		a.key = keys[0] // if none fits, this is the one that the error names
		if len(keys) > 1 {
			a.key = keys[max(0, slices.IndexFunc(keys, fits))]
		}
		return a, nil
	}
	crypto.PrepareToVerify()
	checked := func(string) []*members.List { return nil }
	if remembering, ok := keyring.(RememberingKeyring); ok {
		checked = remembering.Checked
	}
	a.members, a.key, err = members.Open(list, keys, checked)
	if err != nil && !errors.Is(err, members.ErrNotAMember) {
		err = notGenuine(err, nil)
	}
	return a, err
}

// indexSkills hands the digests to trees that no one else has yet.
func (a access) indexSkills(trees map[string]*Tree) {
	if a.digests == nil {
		return
	}
	for _, t := range trees {
		t.index = make([]indexEntry, len(t.files))
		for i, f := range t.files {
			t.index[i] = indexEntry{f.header(), a.digests[f.Path]}
		}
	}
}
