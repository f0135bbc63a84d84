// Package secret is what `envofs run` needs of a pack, in one piece that a
// live mount can hand over in a single read. Unlike the env file, it is exact
// for every name and value.
//
// The encoding is a run of records: a kind byte, NAME=value, and a NUL.
package secret

import (
	"bytes"
	"errors"
	"slices"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/pack"
)

// MaxSize is more than the encoding of any pack that is within the limits.
const MaxSize = 32 << 20

// A Kind says what an Item is.
type Kind byte

// The kinds of Item.
const (
	Secret        Kind = 's' // a variable whose value must not be shown
	Plain         Kind = 'p' // a variable that the author marked as no secret
	Token         Kind = 't' // part of a login: never a variable, and not to be shown
	Missing       Kind = 'm' // a required key that the pack lacks
	Undeliverable Kind = 'u' // a variable whose value no process can receive
)

// An Item is a name, with a value unless it is Missing or Undeliverable.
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

// Secrets returns the values that must not be shown.
func Secrets(items []Item) []mask.Secret {
	var secrets []mask.Secret
	for _, item := range items {
		if item.Kind == Secret || item.Kind == Token {
			secrets = append(secrets, mask.Secret{Name: item.Name, Value: item.Value})
		}
	}
	return secrets
}

// Encode returns the items of p, and tokens, for Decode.
func Encode(p *pack.Pack, tokens []login.Token) crypto.Sealed {
	var sealed crypto.Sealed
	crypto.Discreetly(func() {
		var text, value crypto.Secret
		defer text.Close()
		defer value.Close()
		record := func(kind Kind, name string, sealed crypto.Sealed) {
			value.Truncate(0)
			Item{kind, name, sealed.AppendTo(&value)}.AppendTo(&text)
		}
		for _, v := range p.Env.Vars {
			switch {
			case v.Undeliverable:
				record(Undeliverable, v.Name, crypto.Sealed{})
			case IsPlain(v):
				record(Plain, v.Name, v.Value)
			default:
				record(Secret, v.Name, v.Value)
			}
		}
		for _, name := range p.Env.Missing(p.Manifest.RequiredKeys) {
			record(Missing, name, crypto.Sealed{})
		}
		for _, token := range tokens {
			record(Token, token.Provider, token.Value)
		}
		sealed = crypto.Seal(text.Bytes())
	})
	return sealed
}

// Decode returns the items in text. Their values are slices of it.
func Decode(text []byte) ([]Item, error) {
	var items []Item
	for len(text) > 0 {
		record, rest, whole := bytes.Cut(text, []byte{0})
		if !whole || len(record) == 0 {
			return nil, errors.New("the mount's list of variables is cut short")
		}
		name, value, _ := bytes.Cut(record[1:], []byte("="))
		items, text = append(items, Item{Kind(record[0]), string(name), value}), rest
	}
	return items, nil
}
