package oauth

import (
	"bytes"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
)

// Shorter strings would be found in ordinary output.
const (
	minNamedSecret   = 8
	minUnnamedSecret = 20
)

// Secrets returns the strings in the file that must not be shown: those whose
// field is named like a secret and, in a file that is not understood, all that
// look like a token.
func (f File) Secrets() []crypto.Sealed {
	var secrets []crypto.Sealed
	withPlain(f.text, func(plain []byte) {
		root := parseJSON(plain)
		root.eachString(func(v value) {
			if namesSecret(v.key) && len(v.text()) >= minNamedSecret && !isURL(v.text()) || !f.Understood && looksLikeToken(v.text()) {
				secrets = append(secrets, v.seal())
			}
		})
		if root.is('{') {
			return
		}
		for word := range bytes.FieldsFuncSeq(plain, func(r rune) bool { return r <= ' ' || strings.ContainsRune(`"'=,`, r) }) {
			if looksLikeToken(word) {
				secrets = append(secrets, crypto.Seal(word))
			}
		}
	})
	return secrets
}

func namesSecret(key []byte) bool {
	name := string(bytes.ToLower(key))
	return slices.ContainsFunc([]string{"token", "key", "secret", "password", "access", "refresh"}, func(word string) bool {
		return strings.HasSuffix(name, word) && name != "last_refresh"
	})
}

func looksLikeToken(text []byte) bool {
	return len(text) >= minUnnamedSecret && bytes.ContainsAny(text, "0123456789") && !bytes.ContainsAny(text, " \t") && !isURL(text)
}

func isURL(text []byte) bool {
	return bytes.HasPrefix(text, []byte("https://")) && !bytes.ContainsAny(text, "@?")
}
