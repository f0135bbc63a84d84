// Package secret says which bytes must never be printed, and which variables
// a command is given. `run`, `scan` and `pack` all ask it.
//
// A [Set] holds the variables of a pack, the tokens of its logins, and the
// user's own key and registry token. A mount hands one over as a listing: a run
// of records, each a kind byte, NAME=value and a NUL. Unlike the env file, that
// is exact for every name and value.
package secret

import (
	"bytes"
	"slices"

	"github.com/envofs/envofs/crypto"
)

// MaxSize is more than the encoding of any pack that is within the limits.
const MaxSize = 32 << 20

// A Kind says what an Item is.
type Kind byte

// The kinds of Item.
const (
	Secret        Kind = 's' // a variable whose value must not be shown
	Plain         Kind = 'p' // a variable that is configuration
	Token         Kind = 't' // no variable, and not to be shown: part of a login, or a key
	Missing       Kind = 'm' // a required key that the pack lacks
	Undeliverable Kind = 'u' // a variable whose value no process can receive
	Provider      Kind = 'a' // the name of a Secret that was declared as a provider's key
	Route         Kind = 'r' // how to reach the broker, for package bound
	Edition       Kind = 'e' // a name that no listing with other values has
	FromView      Kind = 'v' // its value is the .envo whose listing the other items are from
	FromLocker    Kind = 'l' // the same for a locker
)

// An Item is a name. A Secret, Plain or Token has a value too.
type Item struct {
	Kind  Kind
	Name  string
	Value []byte
}

// AppendTo writes the record of item.
func (item Item) AppendTo(text *crypto.Secret) {
	start := len(text.Bytes())
	text.WriteString(string(item.Kind) + item.Name + "=")
	text.Write(item.Value)
	// A name or token with a NUL must not pass for a second record.
	if end := bytes.IndexByte(text.Bytes()[start:], 0); end >= 0 {
		text.Truncate(start + end)
	}
	text.WriteByte(0)
}

// Names returns the names of the items of those kinds.
func Names(items []Item, kinds ...Kind) []string {
	names := []string{}
	for _, item := range items {
		if slices.Contains(kinds, item.Kind) {
			names = append(names, item.Name)
		}
	}
	return names
}
