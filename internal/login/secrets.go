package login

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/inplace"
	"github.com/envofs/envofs/internal/secret/shape"
	"github.com/envofs/envofs/pack"
)

// minSecret keeps out strings so short that they would be found in ordinary output.
const minSecret = 8

// A Token is a secret string inside a provider's credential.
type Token struct {
	Provider string
	Value    crypto.Sealed
}

// Secrets returns the secrets inside p's credential files, and the tokens that
// renewals on this machine have put in their place. key is the person's own.
// It reads one small file for each renewable login, and nothing otherwise.
func Secrets(p *pack.Pack, key *crypto.Key) []Token {
	var tokens []Token
	for _, c := range p.Credentials {
		if c.Kind != pack.FileKind {
			continue
		}
		file := parseFile(c.Provider, c.Data)
		tokens = appendNew(tokens, c.Provider, file.secrets())
		for _, e := range file.entries {
			if key != nil && e.canRenew() {
				// If the record does not open, no mount of p serves its tokens either.
				latest, _ := recordOf(e.refresh, key, p.Manifest.Ref(), c.Provider).latest(e.tokenSet)
				tokens = appendNew(tokens, c.Provider, latest.renewed())
			}
		}
	}
	return tokens
}

// renewed returns the tokens of t if they came from a renewal, and so are in no pack.
func (t tokenSet) renewed() []crypto.Sealed {
	if t.issued.IsZero() {
		return nil
	}
	return []crypto.Sealed{t.access, t.refresh, t.id, t.replaced}
}

// appendNew adds the values that tokens lacks.
func appendNew(tokens []Token, provider string, values []crypto.Sealed) []Token {
	for _, value := range values {
		isSame := func(token Token) bool { return token.Value.Sum() == value.Sum() }
		if value.Len() > 0 && !slices.ContainsFunc(tokens, isSame) {
			tokens = append(tokens, Token{provider, value})
		}
	}
	return tokens
}

// secrets returns the strings in the file whose field is named like a secret
// and, in a file that is not understood, all that look like a token.
func (f credentialFile) secrets() (secrets []crypto.Sealed) {
	var collect func(key string, v inplace.Value)
	collect = func(key string, v inplace.Value) {
		text := v.Text()
		named := shape.NamesCredential(key) && len(text) >= minSecret && !shape.IsEndpoint(text)
		if named || !f.understood && shape.LooksLikeToken(text) {
			secrets = append(secrets, sealString(v))
		}
		for _, member := range v.Members {
			collect(cmp.Or(string(member.Key), key), member) // an array's name stands for its elements
		}
	}
	endsWord := func(r rune) bool { return r <= ' ' || strings.ContainsRune(`"'=,`, r) }
	withPlain(f.original, func(plain []byte) {
		if root := inplace.Parse(plain); root.IsObject() {
			collect("", root)
			return
		}
		for word := range bytes.FieldsFuncSeq(plain, endsWord) {
			if shape.LooksLikeToken(word) {
				secrets = append(secrets, crypto.Seal(word))
			}
		}
	})
	return secrets
}
