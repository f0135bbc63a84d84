// Package mask finds secret values in a stream, and replaces or reports them.
//
// A value is looked for as it is, and as programs commonly rewrite it: escaped
// for JSON or a URL, in base64, or with a terminal's line ends. Each of these
// forms is a literal string. A filter on their first bytes skips most of the
// stream, and an Aho-Corasick automaton reads the rest, so time is linear in
// the stream whatever the values are.
package mask

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/envofs/envofs/crypto"
)

// MinLength is the length of the shortest value that is looked for. Shorter
// ones, such as "true" and "8080", occur by chance.
const MinLength = 8

// A Secret is a value to look for, and the name to give in its place.
type Secret struct {
	Name  string
	Value []byte
}

// A Matcher holds the forms of some secrets. Any number of Writers and Finders
// may use it at once.
type Matcher struct {
	forms  []form // sorted by text
	filter filter
	arena  crypto.Secret // holds the text of every form
}

type form struct {
	name string
	text []byte
}

// New returns a Matcher for those secrets that have MinLength bytes or more.
// It copies the values into locked memory, which Close wipes.
func New(secrets []Secret) *Matcher {
	m := new(Matcher)
	crypto.Discreetly(func() {
		m.forms = spell(secrets, &m.arena)
		slices.SortFunc(m.forms, func(a, b form) int {
			return cmp.Or(bytes.Compare(a.text, b.text), cmp.Compare(a.name, b.name))
		})
		for _, form := range m.forms {
			m.filter.add(form.text)
		}
	})
	return m
}

// Close wipes the values. Nothing made from m may be used afterwards.
func (m *Matcher) Close() {
	m.forms = nil
	m.arena.Close()
}

// A filter is a set of hashes of the first MinLength bytes of each form.
type filter [1 << filterBits / 64]uint64

// With 32 KiB the filter stays in the processor's first cache.
const filterBits = 18

func hashStart(text []byte) uint64 {
	return binary.LittleEndian.Uint64(text) * 0x9e3779b97f4a7c15 >> (64 - filterBits)
}

func (f *filter) add(text []byte) {
	hash := hashStart(text)
	f[hash/64] |= 1 << (hash % 64)
}

// skip returns the first position from i at which a form could start. It
// cannot rule out the last few bytes of text.
func (f *filter) skip(text []byte, i int) int {
	for ; i <= len(text)-MinLength; i++ {
		if hash := hashStart(text[i : i+MinLength : i+MinLength]); f[hash/64]&(1<<(hash%64)) != 0 {
			break
		}
	}
	return i
}
