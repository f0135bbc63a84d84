package login

import (
	"slices"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/oauth"
	"github.com/envofs/envofs/pack"
)

// A Token is a secret string inside a provider's credential.
type Token struct {
	Provider string
	Value    crypto.Sealed
}

// Secrets returns the secrets inside p's credential files, and the tokens that
// renewals on this machine have put in their place. key is the one that opened p.
// It reads one small file for each renewable login, and nothing otherwise.
func Secrets(p *pack.Pack, key *crypto.Key) []Token {
	var tokens []Token
	for _, c := range p.Credentials {
		if c.Kind != pack.FileKind {
			continue
		}
		file := oauth.Parse(c.Provider, c.Data)
		for _, value := range file.Secrets() {
			tokens = appendOnce(tokens, c.Provider, value)
		}
		for _, e := range file.Entries {
			if key == nil || !canRenew(e) {
				continue
			}
			// A record that does not open gives no mount a token either.
			latest, _ := recordOf(e.Refresh, key, p.Manifest.Ref(), c.Provider).latest(e.Tokens)
			tokens = appendRenewed(tokens, c.Provider, latest)
		}
	}
	return tokens
}

// Tokens is Secrets without the renewed tokens.
func Tokens(p *pack.Pack) []Token { return Secrets(p, nil) }

// appendRenewed adds the tokens of t, if they came from a renewal.
func appendRenewed(tokens []Token, provider string, t oauth.Tokens) []Token {
	if t.Issued.IsZero() {
		return tokens
	}
	for _, value := range []crypto.Sealed{t.Access, t.Refresh, t.ID, t.Replaced} {
		tokens = appendOnce(tokens, provider, value)
	}
	return tokens
}

func appendOnce(tokens []Token, provider string, value crypto.Sealed) []Token {
	isSame := func(token Token) bool { return token.Value.Sum() == value.Sum() }
	if value.Len() == 0 || slices.ContainsFunc(tokens, isSame) {
		return tokens
	}
	return append(tokens, Token{Provider: provider, Value: value})
}
