package secret

import (
	"bytes"
	"errors"
	"os"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/keys"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/pack"
)

// The variables that hold the user's key and registry token, which would open
// other packs too. No command gets them, and they are masked under these names.
const (
	KeyName   = "ENVO_KEY"
	TokenName = "ENVO_TOKEN"
)

// A Set is a list of items whose values are in locked memory. It must be closed.
type Set struct {
	Items []Item
	texts []*crypto.Secret
}

// Gather returns everything that goes with p on this machine: its variables,
// the tokens of its logins with their renewed successors, key, and the user's
// registry token.
func Gather(p *pack.Pack, key *crypto.Key) *Set {
	set, _ := Read(encode(p, p.Env, login.Secrets(p, key), nil).Open()) // what encode wrote is whole
	set.AddOwn(key)
	if p.Members != nil {
		set.addKey(p.Key())
	}
	return set
}

// Read returns the Set of a listing, which it takes over.
func Read(listing *crypto.Secret) (*Set, error) {
	items, err := Decode(listing.Bytes())
	if err != nil {
		listing.Close()
		return nil, err
	}
	return &Set{items, []*crypto.Secret{listing}}, nil
}

// AddOwn adds the user's key and registry token. A nil key stands for one that
// can be had without asking.
func (s *Set) AddOwn(key *crypto.Key) {
	s.add(KeyName, []byte(os.Getenv(KeyName)))
	s.add(TokenName, []byte(os.Getenv(TokenName)))
	settings, _, _ := registry.Resolve("") // without settings there is no token to hide
	if settings.Token != os.Getenv(TokenName) {
		s.add(TokenName, []byte(settings.Token))
	}
	if key == nil {
		var err error
		if key, err = keys.LoadQuietly(); err != nil {
			return
		}
		defer key.Close()
	}
	for _, held := range key.Keys() {
		s.addKey(held)
	}
}

func (s *Set) addKey(key *crypto.Key) {
	digits := key.Hex()
	s.texts = append(s.texts, digits)
	s.add(KeyName, digits.Bytes())
}

func (s *Set) add(name string, value []byte) {
	value = bytes.TrimSpace(value)
	if len(value) > 0 {
		s.Items = append(s.Items, Item{Token, name, value})
	}
}

// Close wipes the values.
func (s *Set) Close() {
	for _, text := range s.texts {
		text.Close()
	}
	*s = Set{}
}

// encode returns the listing of p with env for its variables, of tokens, and of more.
func encode(p *pack.Pack, env pack.Env, tokens []login.Token, more []Item) crypto.Sealed {
	var sealed crypto.Sealed
	crypto.Discreetly(func() {
		var text, value crypto.Secret
		defer text.Close()
		defer value.Close()
		for _, v := range env.Vars {
			value.Truncate(0)
			for _, item := range itemsOf(v, v.Value.AppendTo(&value)) {
				item.AppendTo(&text)
			}
		}
		for _, name := range p.Env.Missing(p.Manifest.RequiredKeys) {
			Item{Kind: Missing, Name: name}.AppendTo(&text)
		}
		for _, c := range p.Credentials {
			if c.Kind == pack.EnvKind {
				Item{Kind: Provider, Name: c.EnvKey}.AppendTo(&text)
			}
		}
		for _, token := range tokens {
			value.Truncate(0)
			Item{Token, token.Provider, token.Value.AppendTo(&value)}.AppendTo(&text)
		}
		for _, item := range more {
			item.AppendTo(&text)
		}
		sealed = crypto.Seal(text.Bytes())
	})
	return sealed
}

func itemsOf(v pack.Var, value []byte) []Item {
	switch plain := IsPlainValue(v, value); {
	case v.Undeliverable && plain:
		return []Item{{Kind: Undeliverable, Name: v.Name}}
	case v.Undeliverable: // it can still be read from its file, and printed
		return []Item{{Kind: Undeliverable, Name: v.Name}, {Token, v.Name, value}}
	case plain:
		return []Item{{Plain, v.Name, value}}
	}
	return []Item{{Secret, v.Name, value}}
}

// Decode returns the items of a listing. Their values are slices of it.
func Decode(listing []byte) ([]Item, error) {
	var items []Item
	for len(listing) > 0 {
		record, rest, whole := bytes.Cut(listing, []byte{0})
		if !whole || len(record) == 0 {
			return nil, errors.New("the list of variables is cut short")
		}
		name, value, _ := bytes.Cut(record[1:], []byte("="))
		items = append(items, Item{Kind(record[0]), string(name), value})
		listing = rest
	}
	return items, nil
}
