// Package shape guesses whether text is a secret, from its look or its name.
package shape

import (
	"bytes"
	"os"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/inplace"
)

// LooksLikeCredential reports whether text holds something of a well-known
// shape: an issuer's token, a JWT, a private key, a password in a URL or an
// Authorization header. It is for values that no pack has.
func LooksLikeCredential(text string) bool { return HoldsCredential([]byte(text)) }

// HoldsCredential is LooksLikeCredential for bytes, of which it makes no copy.
func HoldsCredential(text []byte) bool {
	for i := range text {
		rest := text[i:]
		startsWord := i == 0 || !inplace.IsAlphanumeric(text[i-1]) && text[i-1] != '_'
		if startsWord && (startsIssuedToken(rest) || startsJWT(rest)) || startsPrivateKey(rest) || startsURLPassword(rest) {
			return true
		}
	}
	return false
}

// A tokenShape is a fixed prefix, and at least so many bytes of a class.
type tokenShape struct {
	prefixes []string
	length   int
	class    func(byte) bool
}

var tokenShapes = []tokenShape{
	{[]string{
		"sk-", "sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_", "gho_", "ghp_", "ghs_", "ghu_", "ghr_", "github_pat_", "glpat-",
		"xoxa-", "xoxb-", "xoxe-", "xoxp-", "xoxr-", "xoxs-", "xai-", "gsk_", "AIza", "ya29.",
	}, 12, inplace.IsTokenByte},
	{[]string{"hf_", "npm_"}, 30, inplace.IsAlphanumeric},
	{[]string{"AKIA", "ASIA"}, 16, func(c byte) bool { return inplace.IsUpper(c) || inplace.IsDigit(c) }},
	{[]string{"Bearer ", "Basic "}, 16, func(c byte) bool { return inplace.IsTokenByte(c) || strings.IndexByte("+/=.", c) >= 0 }},
}

func startsIssuedToken(text []byte) bool {
	for _, known := range tokenShapes {
		for _, prefix := range known.prefixes {
			end := len(prefix) + known.length
			if inplace.HasPrefix(text, prefix) && len(text) >= end && inplace.ConsistsOf(text[len(prefix):end], known.class) {
				return true
			}
		}
	}
	return false
}

// startsJWT looks for a header and a payload, each with its dot.
func startsJWT(text []byte) bool {
	if !inplace.HasPrefix(text, "eyJ") {
		return false
	}
	for range 2 {
		n := inplace.LeadingRun(text, inplace.IsTokenByte)
		if n < 8 || !inplace.HasPrefix(text[n:], ".") {
			return false
		}
		text = text[n+1:]
	}
	return true
}

func startsPrivateKey(text []byte) bool {
	if !inplace.HasPrefix(text, pemBegin) {
		return false
	}
	label := text[len(pemBegin):]
	label = label[:inplace.LeadingRun(label, func(c byte) bool { return inplace.IsUpper(c) || c == ' ' })]
	return bytes.Contains(label, []byte("PRIVATE KEY"))
}

const pemBegin = "-----BEGIN "

func startsURLPassword(text []byte) bool {
	if !inplace.HasPrefix(text, "://") {
		return false
	}
	text = text[len("://"):]
	n := inplace.LeadingRun(text, func(c byte) bool { return c > ' ' && c != '/' && c != '@' })
	_, password, _ := bytes.Cut(text[:n], []byte(":"))
	return len(password) > 0 && inplace.HasPrefix(text[n:], "@")
}

// LooksLikeKey reports whether text holds a pack's key, even one that lost or
// gained something in pasting.
func LooksLikeKey(text string) bool {
	return inplace.LongestRun([]byte(text), inplace.IsHexDigit) >= 32
}

// LooksLikeToken reports whether a string from a credential's file, whose
// field is unknown, could be a token.
func LooksLikeToken(text []byte) bool {
	const shortest = 20
	return len(text) >= shortest && slices.ContainsFunc(text, inplace.IsDigit) && !bytes.ContainsAny(text, " \t") && !IsEndpoint(text)
}

// IsEndpoint reports whether text is an HTTPS URL with no user or query, such
// as a credential's file gives for its issuer.
func IsEndpoint(text []byte) bool {
	return inplace.HasPrefix(text, "https://") && !bytes.ContainsAny(text, "@?")
}

// MisplacedInArgument reports whether an argument that should be a name or a
// path looks like a secret value instead. A path that exists never does.
func MisplacedInArgument(arg string) bool {
	var suspect bool
	switch {
	case strings.ContainsAny(arg, "\n\""): // the content of a key file or a login file
		suspect = strings.Contains(arg, `":`) || LooksLikeCredential(arg)
	case len(arg) < 16, !strings.ContainsAny(arg, "0123456789@"), strings.Contains(arg, "/") && !strings.Contains(arg, "@"):
		// A name or a path, even one such as sk-learn-pipelines.
	default:
		suspect = LooksLikeCredential(arg)
	}
	if !suspect {
		return false
	}
	_, err := os.Lstat(arg)
	return err != nil
}

// Shorten cuts an argument that may be a key or a token, for a message.
func Shorten(arg string) string {
	if len(arg) >= 64 && !strings.Contains(arg, "/") {
		return arg[:4] + "…"
	}
	return arg
}

// NamesCredential reports whether the name of a variable or a JSON field says
// outright that its value is a credential, as API_KEY and refreshToken do.
func NamesCredential(name string) bool {
	name = strings.ToUpper(name)
	endings := []string{"TOKEN", "KEY", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "ACCESS", "REFRESH"}
	return name != "LAST_REFRESH" && slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) })
}

var (
	// secretStems suggest a secret anywhere in a name.
	secretStems = []string{"SECRET", "TOKEN", "PASSW", "PASSPHRASE", "PASSCODE", "PINCODE", "CREDENTIAL", "PRIVATE", "APIKEY", "WEBHOOK", "MNEMONIC"}
	// secretWords do so as any word of a name.
	secretWords = []string{"KEY", "KEYS", "PASS", "PWD", "PW", "PSW", "PSWD", "PWORD", "HMAC", "SIGNING", "ENCRYPTION", "PIN", "PSK", "OTP", "TOTP", "SALT", "PEPPER", "SEED", "CREDS", "CARD", "CVC", "CVV", "SSN", "IBAN"}
	// secretLastWords do so only as the last: AUTH_URL is a setting.
	secretLastWords = []string{"AUTH", "CODE", "COOKIE", "SESSION", "SIGNATURE", "HASH", "JWT", "PAT", "LICENSE", "ACCOUNT"}
	// measures are last words that make a name a setting about a secret, as in TOKEN_TTL.
	measures = []string{"TTL", "TIMEOUT", "EXPIRY", "LIFETIME", "MS", "SECONDS", "MINUTES", "HOURS", "DAYS", "LENGTH", "SIZE", "ROUNDS", "LIMIT", "PORT"}
)

// NameSuggestsSecret reports whether a variable's name gives any reason to
// think its value a secret. It holds for more names than NamesCredential.
func NameSuggestsSecret(name string) bool {
	name = strings.ToUpper(name)
	words := strings.FieldsFunc(name, func(r rune) bool { return r < 'A' || r > 'Z' })
	if len(words) == 0 {
		return false
	}
	last := words[len(words)-1]
	if slices.Contains(measures, last) {
		return false
	}
	return NamesCredential(last) || strings.HasSuffix(last, "PASS") || slices.Contains(secretLastWords, last) ||
		slices.ContainsFunc(secretStems, func(stem string) bool { return strings.Contains(name, stem) }) ||
		slices.ContainsFunc(words, func(word string) bool { return slices.Contains(secretWords, word) })
}
