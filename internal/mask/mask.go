// Package mask finds secret values in a stream, and replaces or reports them.
//
// A value is looked for as it is, and as programs commonly rewrite it: quoted,
// escaped for JSON or a URL, or in base64 or hex. Each of these forms is a literal
// string. Three searches follow a stream, each in time linear in its length:
//
//   - The exact search finds whole forms in the stream as it is.
//   - The loose search finds whole forms in the squeezed stream, which has no
//     white space, quotes or backslashes. So it sees through wrapped lines, and
//     through quoting that has no form of its own.
//   - The search for parts finds any stretch of the squeezed stream that also
//     occurs in the random part of a form.
//
// Package secret says which part of a value is random.
package mask

import "github.com/envofs/envofs/crypto"

const (
	// MinLength is the length of the shortest value that is looked for by itself.
	// Shorter ones, such as "true" and "8080", occur by chance.
	MinLength = 8
	// PartLength is how many bytes of a value's random part are always found.
	PartLength = 16

	// minLoose is MinLength in base64. A value as short as "12345678" is not
	// sought loosely, since "1234\n5678" would be taken for it.
	minLoose = 10
	// windowSize is how many squeezed bytes make a part. It leaves room for two
	// of PartLength bytes to be squeezed out.
	windowSize = 14
)

// A Secret is a value to look for, and the name to give in its place.
type Secret struct {
	Name  string
	Value []byte
	// Divide finds the parts of Value. If it is nil, only the whole is sought.
	Divide Divider
	// Fingerprint takes the place of a Value that this process must not have. Only a Writer uses it.
	Fingerprint *Fingerprint
}

// A Divider returns the layout of a value. It calls inner for each secret
// within it, such as the password of a URL, which is then sought by itself
// under the same name. That text need only last for the call.
type Divider func(value []byte, inner func(text []byte, divide Divider)) Layout

// A Layout tells the random bytes of a value from the rest.
type Layout struct {
	Random []Range
	// Lead counts the bytes at the start that ordinary text may also have, such
	// as "https://". Output that ends in them is not kept waiting.
	Lead int
}

// A Range is value[Start:End].
type Range struct{ Start, End int }

// A Matcher holds the forms of some secrets. Any number of Writers and Finders
// may use it at once.
type Matcher struct {
	exact, loose formSet
	parts        partIndex
	fingerprints fingerprintSet
	arena        crypto.Secret                  // holds the text of every form
	sieves       [len(sieveRules)]func() *sieve // set by Hasten
}

// New returns a Matcher for those secrets that are Sought.
// It copies the values into locked memory, which Close wipes.
func New(secrets []Secret) *Matcher {
	m := new(Matcher)
	crypto.Discreetly(func() { m.build(secrets) })
	return m
}

// Close wipes the values. Nothing made from m may be used afterwards.
func (m *Matcher) Close() {
	m.arena.Close()
	m.parts.text.Close()
	*m = Matcher{}
}
