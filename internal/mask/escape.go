package mask

import (
	"bytes"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/envofs/envofs/crypto"
)

// The standard library's encoders would leave copies on the heap, and each
// knows only one of the styles.

const (
	lowerHex = "0123456789abcdef"
	upperHex = "0123456789ABCDEF"
)

func alphanumeric(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' }

func neverEscaped(c byte) bool { return alphanumeric(c) || c == '-' || c == '_' || c == '.' }

// A jsonStyle is what an encoder escapes beyond what JSON demands.
type jsonStyle struct {
	also     string // characters written as \uXXXX
	nonASCII bool   // all of them are
	slash    bool   // "/" is written as "\/"
	hex      string
}

var plainJSON = jsonStyle{hex: lowerHex} // JavaScript, Rust, Ruby

var jsonStyles = []jsonStyle{
	plainJSON,
	{hex: lowerHex, also: "\x7f"},                         // jq
	{hex: lowerHex, also: "<>&\u2028\u2029"},              // Go
	{hex: lowerHex, also: "<>&='\u2028\u2029"},            // Gson
	{hex: lowerHex, also: "\x7f", nonASCII: true},         // Python
	{hex: lowerHex, slash: true, nonASCII: true},          // PHP
	{hex: lowerHex, slash: true},                          // Swift, json-c
	{hex: upperHex, also: "<>&'\"+`\x7f", nonASCII: true}, // .NET
}

func (style jsonStyle) escape(dst *crypto.Secret, text []byte) {
	const short, letters = "\"\\\b\f\n\r\t", `"\bfnrt`
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case neverEscaped(text[0]):
			dst.WriteByte(text[0])
		case strings.ContainsRune(style.also, r), style.nonASCII && r >= utf8.RuneSelf:
			style.writeCode(dst, r)
		case strings.ContainsRune(short, r):
			dst.WriteByte('\\')
			dst.WriteByte(letters[strings.IndexRune(short, r)])
		case r < ' ':
			style.writeCode(dst, r)
		case r == '/' && style.slash:
			dst.WriteString(`\/`)
		default:
			dst.Write(text[:size])
		}
		text = text[size:]
	}
}

func (style jsonStyle) writeCode(dst *crypto.Secret, r rune) {
	if utf16.RuneLen(r) == 2 {
		var high rune
		high, r = utf16.EncodeRune(r)
		style.writeCode(dst, high)
	}
	dst.WriteString(`\u`)
	for shift := 12; shift >= 0; shift -= 4 {
		dst.WriteByte(style.hex[r>>shift&0xf])
	}
}

// A urlStyle is one encoder's idea of percent-encoding.
type urlStyle struct {
	kept string // characters left as they are
	plus bool   // a space is written as "+"
	hex  string
}

var urlStyles = []urlStyle{
	{hex: upperHex, kept: "~"},                 // RFC 3986, jq
	{hex: upperHex, kept: "~", plus: true},     // queries in Go, Python and curl
	{hex: lowerHex, kept: "~"},                 // curl, in some versions
	{hex: lowerHex, kept: "~", plus: true},     // likewise
	{hex: upperHex, kept: "*", plus: true},     // HTML forms, URLSearchParams, Java
	{hex: upperHex, plus: true},                // PHP
	{hex: upperHex, kept: "~!*'()"},            // encodeURIComponent
	{hex: upperHex, kept: "~!*'();/?:@&=+$,#"}, // encodeURI
	{hex: upperHex, kept: "~/"},                // paths in Python
	{hex: upperHex, kept: "~$&+=:@"},           // path segments in Go
	{hex: upperHex, kept: "~$&+=:@/,;"},        // paths in Go
	{hex: upperHex, kept: "~$&+=,;"},           // passwords in Go
}

func (style urlStyle) escape(dst *crypto.Secret, text []byte) {
	for _, c := range text {
		switch {
		case neverEscaped(c), strings.IndexByte(style.kept, c) >= 0:
			dst.WriteByte(c)
		case c == ' ' && style.plus:
			dst.WriteByte('+')
		default:
			code := dst.Extend(3)
			code[0], code[1], code[2] = '%', style.hex[c>>4], style.hex[c&0xf]
		}
	}
}

// addCarriageReturns writes text as a terminal passes it on.
func addCarriageReturns(dst *crypto.Secret, text []byte) {
	for _, c := range text {
		if c == '\n' {
			dst.WriteByte('\r')
		}
		dst.WriteByte(c)
	}
}

// joinWords writes text as `echo $NAME` does, without quotes.
func joinWords(dst *crypto.Secret, text []byte) {
	separator := ""
	for word := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r == ' ' || r == '\t' || r == '\n' }) {
		dst.WriteString(separator)
		dst.Write(word)
		separator = " "
	}
}
