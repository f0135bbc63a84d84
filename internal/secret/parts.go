package secret

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/inplace"
	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/internal/secret/shape"
)

// Secrets returns the values that must not be shown, for mask.New. Their parts
// are worked out there, so calling it costs little.
func Secrets(items []Item) []mask.Secret {
	var secrets []mask.Secret
	for _, item := range items {
		if (item.Kind == Secret || item.Kind == Token) && !isStandIn(item.Value) {
			secrets = append(secrets, mask.Secret{Name: item.Name, Value: item.Value, Divide: aroundStandIns(item.divide)})
		}
		if fingerprint, _, ok := item.fingerprint(); ok {
			secrets = append(secrets, mask.Secret{Name: item.Name, Fingerprint: new(fingerprint)})
		}
	}
	return secrets
}

func (item Item) divide(value []byte, inner func([]byte, mask.Divider)) mask.Layout {
	return divider(item.Kind == Token || isCredentialName(item.Name), 0)(value, inner)
}

// HasSecretPart is false for a value such as a path or a region's name, which
// is a secret only for want of knowing better.
func (item Item) HasSecretPart() bool {
	hasInner := false
	layout := item.divide(item.Value, func([]byte, mask.Divider) { hasInner = true })
	return hasInner || len(layout.Random) > 0 || shape.NameSuggestsSecret(item.Name)
}

// isCredentialName reports whether a name stands for a credential, and not for
// something about one, as SECRET_NAME and key_file do.
func isCredentialName(name string) bool {
	upper := strings.ToUpper(name)
	describes := slices.ContainsFunc([]string{"NAME", "ID", "PATH", "FILE", "DIR", "ARN", "TYPE", "USER"},
		func(ending string) bool { return strings.HasSuffix(upper, ending) })
	return !describes && shape.NameSuggestsSecret(name)
}

// A division finds the random parts of one value. Each of its methods looks at
// a range of the value.
type division struct {
	value  []byte
	inner  func([]byte, mask.Divider)
	depth  int // how many values this one is inside
	layout mask.Layout
}

// deepest bounds the nesting of values, such as a URL in JSON in base64.
const deepest = 4

// divider returns the way to divide a value. In a credential, words are as
// secret as anything else: it may be a passphrase.
func divider(credential bool, depth int) mask.Divider {
	return func(value []byte, inner func([]byte, mask.Divider)) mask.Layout {
		d := division{value: value, inner: inner, depth: depth}
		d.any(0, len(value), credential)
		d.layout.Random = merged(d.layout.Random)
		return d.layout
	}
}

// allRandom is the Divider of a password.
func allRandom(value []byte, _ func([]byte, mask.Divider)) mask.Layout {
	return mask.Layout{Random: []mask.Range{{Start: 0, End: len(value)}}}
}

// merged sorts ranges and joins those that touch.
func merged(ranges []mask.Range) []mask.Range {
	slices.SortFunc(ranges, func(a, b mask.Range) int { return a.Start - b.Start })
	joined := ranges[:0]
	for _, r := range ranges {
		if last := len(joined) - 1; last >= 0 && r.Start <= joined[last].End {
			joined[last].End = max(joined[last].End, r.End)
		} else {
			joined = append(joined, r)
		}
	}
	return joined
}

// random marks a range, but for long runs of one byte, such as the A's that
// start some tokens. Ordinary text has those too.
func (d *division) random(start, end int) {
	const longestRun = 11
	for at := start; at < end; {
		run := inplace.LeadingRun(d.value[at:end], func(c byte) bool { return c == d.value[at] })
		if run > longestRun {
			d.mark(start, at+margin)
			start = at + run - margin
		}
		at += run
	}
	d.mark(start, end)
}

const (
	// shortestRange is the least that is worth telling apart, since less holds no part.
	shortestRange = mask.PartLength - 2
	// margin widens a random range, whose edges may look like its neighbours by chance.
	margin = 3
)

func (d *division) mark(start, end int) {
	if end-start >= shortestRange {
		d.layout.Random = append(d.layout.Random, mask.Range{Start: start, End: end})
	}
}

// lead notes that a range at the value's start is text that many values start with.
func (d *division) lead(start, end int) {
	if start == 0 {
		d.layout.Lead = end
	}
}

// any divides a range by what it turns out to be.
func (d *division) any(start, end int, credential bool) {
	text := d.value[start:end]
	switch {
	case d.depth >= deepest:
		d.random(start, end)
	case isJSON(text):
		d.json(start, end)
	case isPEM(text):
		d.pem(start, end)
	case isJWT(text):
		d.jwt(start, end)
	case d.encoded(start, end):
	case d.dataSource(start, end):
		if credential { // it may be a password that has that shape by chance
			d.words(start, end)
		}
	case credential && !isPath(text) && !isStructured(text), inplace.ConsistsOf(text, inplace.IsTokenByte) && shape.HoldsCredential(text):
		d.token(start, end)
	default:
		d.text(start, end)
	}
}

func isPath(text []byte) bool {
	inPath := func(c byte) bool {
		return inplace.IsTokenByte(c) || c >= utf8.RuneSelf || strings.IndexByte("/.~@: ", c) >= 0
	}
	return inplace.HasPrefix(bytes.TrimLeft(text, ".~"), "/") && inplace.ConsistsOf(text, inPath)
}

// isStructured accepts a URL, a connection string and a file of several lines.
func isStructured(text []byte) bool {
	firstField, _, _ := bytes.Cut(text, []byte("="))
	hasFields := len(firstField) >= len("Host") && readsAsWords(firstField) && bytes.Count(text, []byte(";")) > 1 && bytes.Count(text, []byte("=")) > 2
	return hasFields || bytes.Contains(text, []byte("://")) || bytes.Count(text, []byte("\n")) > 1
}

// longPrefixes start every token of an issuer. Shorter ones need no mention,
// since a part that holds one also holds enough random bytes.
var longPrefixes = []string{
	"sk-ant-api03-", "sk-ant-oat01-", "sk-ant-ort01-", "sk-ant-admin01-", "sk-svcacct-", "sk-or-v1-", "github_pat_",
	"AGE-SECRET-KEY-1", "pypi-AgEIcHlwaS5vcmc",
}

// token marks all of a range but its issuer's prefix.
func (d *division) token(start, end int) {
	for _, prefix := range longPrefixes {
		if inplace.HasPrefix(d.value[start:end], prefix) {
			d.lead(start, start+len(prefix))
			start += len(prefix)
			break
		}
	}
	d.random(start, end)
}

// password has a range sought by itself, and so from a shorter length than a
// part. If decode changes it, that is sought too.
func (d *division) password(start, end int, decode func(dst, text []byte) []byte) {
	text := d.value[start:end]
	if len(text) < mask.MinLength || isStockWord(text) {
		return
	}
	d.random(start, end)
	d.inner(text, allRandom)
	d.decoded(text, decode, allRandom)
}

// decoded has text sought as decode leaves it, which is never longer.
func (d *division) decoded(text []byte, decode func(dst, text []byte) []byte, divide mask.Divider) {
	if !bytes.ContainsAny(text, `%\`) {
		return
	}
	buffer := crypto.NewSecret(len(text))
	defer buffer.Close()
	if plain := decode(buffer.Bytes()[:0], text); len(plain) < len(text) {
		d.inner(plain, divide)
	}
}

// longestPassword keeps a long value from being spelled twice. It is found by its parts.
const longestPassword = 128

// isPassword reports whether the value of a field is a credential with no
// structure. A field called "key" or "access" may as well hold a word.
func isPassword(field string, text []byte) bool {
	if len(text) > longestPassword || !isCredentialName(field) {
		return false
	}
	if isStructured(text) || isJSON(text) || isJWT(text) || isPEM(text) || isPath(text) && readsAsWords(text) {
		return false
	}
	upper := strings.ToUpper(field)
	return strings.Contains(upper, "PASS") || strings.Contains(upper, "PWD") || strings.Contains(upper, "SECRET") || !readsAsWords(text)
}
