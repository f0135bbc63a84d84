package pack

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"
)

// An ID identifies one version among all versions of all environments. It is the
// start of the SHA-256 of the version's record, which covers the rest of the pack.
type ID [12]byte

func idOf(text []byte) ID {
	sum := sha256.Sum256(text)
	return ID(sum[:len(ID{})])
}

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// MarshalText writes hex digits.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (id *ID) UnmarshalText(text []byte) error { return decodeHex(id[:], text) }

func decodeHex(dst, text []byte) error {
	if len(text) != hex.EncodedLen(len(dst)) {
		return errors.New("an id or a digest has the wrong length")
	}
	_, err := hex.Decode(dst, text)
	return err
}

// IDs is a sorted set. A history is never cut short, so it is written compactly,
// as one base64 string.
type IDs []ID

func compareIDs(a, b ID) int { return bytes.Compare(a[:], b[:]) }

func (s IDs) has(id ID) bool {
	_, found := slices.BinarySearchFunc(s, id, compareIDs)
	return found
}

func (s IDs) with(more ...ID) IDs {
	all := slices.Concat(s, more)
	slices.SortFunc(all, compareIDs)
	return slices.Compact(all)
}

// MarshalText writes base64.
func (s IDs) MarshalText() ([]byte, error) {
	var raw []byte
	for _, id := range s {
		raw = append(raw, id[:]...)
	}
	return base64.StdEncoding.AppendEncode(nil, raw), nil
}

// UnmarshalText reads what MarshalText wrote.
func (s *IDs) UnmarshalText(text []byte) error {
	raw, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil || len(raw)%len(ID{}) != 0 {
		return errors.New("a list of versions is malformed")
	}
	var ids []ID
	for id := range slices.Chunk(raw, len(ID{})) {
		ids = append(ids, ID(id))
	}
	*s = IDs{}.with(ids...)
	return nil
}

// A Version is a pack's place in its history.
type Version struct {
	ID        ID     `json:"id,omitzero"`
	Number    int    `json:"number"`
	CreatedAt string `json:"createdAt"`
	// Ancestors are all the versions that this one was made from, however distant.
	Ancestors IDs `json:"ancestors,omitempty"`
	// Unrecorded are the versions without a record, such as envo's, that this
	// history starts from. What was changed before them is not known.
	Unrecorded IDs `json:"unrecorded,omitempty"`
	// Unvouched are the ancestors that came in only with a disputed version.
	Unvouched IDs `json:"unvouched,omitempty"`
}

func (v Version) hasInHistory(id ID) bool { return v.ID == id || v.Ancestors.has(id) }

// VouchesFor reports whether v is earlier, or was made from it by another way than a dispute.
func (v Version) VouchesFor(earlier Version) bool {
	return v.hasInHistory(earlier.ID) && !v.Unvouched.has(earlier.ID)
}

// unrecordedVersion places a pack that has no record. Its box has a random IV,
// so no other version has the same one.
func unrecordedVersion(m Manifest, secretsBox Digest) Version {
	v := Version{ID: idOf(secretsBox[:]), Number: m.PackVersion, CreatedAt: m.CreatedAt}
	var ancestors []ID
	for _, label := range m.Lineage {
		ancestors = append(ancestors, idOf([]byte(label)))
	}
	v.Ancestors, v.Unrecorded = IDs{}.with(ancestors...), IDs{v.ID}
	return v
}

// label is how a Manifest.Lineage names v.
func (v Version) label() string { return fmt.Sprintf("v%d@%s", v.Number, v.CreatedAt) }

// Created returns CreatedAt, or the zero time if that is not a time.
func (v Version) Created() time.Time {
	created, _ := time.Parse(time.RFC3339, v.CreatedAt)
	return created
}

// HasLineage is false for a pack that says nothing of its past, as envo's do.
func (v Version) HasLineage() bool { return len(v.Ancestors) > 0 || !v.Unrecorded.has(v.ID) }

// Includes reports whether v is other, or was made from it.
func (v Version) Includes(other Version) bool {
	return v.hasInHistory(other.ID) || v.Ancestors.has(idOf([]byte(other.label())))
}

// Related reports whether the two histories have a version in common.
func (v Version) Related(other Version) bool {
	return v.Includes(other) || other.Includes(v) || slices.ContainsFunc(v.Ancestors, other.Ancestors.has)
}

// hasGapFor reports whether v was made from a version without a record that
// other does not know. That one may have been made from other.
func (v Version) hasGapFor(other Version) bool {
	return slices.ContainsFunc(v.Unrecorded, func(id ID) bool { return id != v.ID && id != other.ID && !other.Ancestors.has(id) })
}

// After returns v as if it had been made from earlier too. A reader that keeps
// this as it moves on can recognise every version that it has left behind.
func (v Version) After(earlier Version) Version {
	if v.ID != earlier.ID {
		v.Ancestors = v.Ancestors.with(earlier.ID)
	}
	v.Ancestors = v.Ancestors.with(earlier.Ancestors...)
	return v
}

// An Order says what one version is to another.
type Order int

// The orders.
const (
	Same Order = iota
	Ancestor
	Descendant
	Fork // neither was made from the other
)

// Compare says what a is to b. The answer is proven unless a history has a gap,
// left by a writer that keeps no record. It is then a guess from the numbers and
// the clocks, and Fork if those two disagree: a fresh clone starts again at v1,
// and a clock may be wrong.
func Compare(a, b Version) (order Order, proven bool) {
	switch {
	case a.ID == b.ID:
		return Same, true
	case b.Includes(a):
		return Ancestor, true
	case a.Includes(b):
		return Descendant, true
	case a.Related(b) && !a.hasGapFor(b) && !b.hasGapFor(a), len(a.Unrecorded) == 0 && len(b.Unrecorded) == 0:
		return Fork, true
	case a.Number < b.Number && !a.Created().After(b.Created()):
		return Ancestor, false
	case b.Number < a.Number && !b.Created().After(a.Created()):
		return Descendant, false
	}
	return Fork, false
}
