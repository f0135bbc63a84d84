package login

import (
	"slices"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/oauth"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/pack"
)

// Secrets returns the secrets inside p's credential files, and the tokens that
// renewals on this machine have put in their place. key is the one that opened p.
// It reads one small file for each renewable login, and nothing otherwise.
func Secrets(p *pack.Pack, key *crypto.Key) []secret.SealedToken {
	var tokens []secret.SealedToken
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
func Tokens(p *pack.Pack) []secret.SealedToken { return Secrets(p, nil) }

// appendRenewed adds the tokens of t, if they came from a renewal.
func appendRenewed(tokens []secret.SealedToken, provider string, t oauth.Tokens) []secret.SealedToken {
	if t.Issued.IsZero() {
		return tokens
	}
	for _, value := range []crypto.Sealed{t.Access, t.Refresh, t.ID, t.Replaced} {
		tokens = appendOnce(tokens, provider, value)
	}
	return tokens
}

func appendOnce(tokens []secret.SealedToken, provider string, value crypto.Sealed) []secret.SealedToken {
	isSame := func(token secret.SealedToken) bool { return token.Value.Sum() == value.Sum() }
	if value.Len() == 0 || slices.ContainsFunc(tokens, isSame) {
		return tokens
	}
	return append(tokens, secret.SealedToken{Provider: provider, Value: value})
}
