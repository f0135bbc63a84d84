package mask

import (
	"bytes"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The standard library's encoders would leave copies on the heap, and each
// knows only one of the styles.

// An escaper appends text to dst as some program would write it. That is at
// most mostGrowth times as long.
type escaper func(dst, text []byte) []byte

const mostGrowth = len(`\u0000`)

const (
	lowerHex = "0123456789abcdef"
	upperHex = "0123456789ABCDEF"
)

// neverEscaped accepts letters, digits, "-", "_" and ".". It looks them up,
// since comparisons would be mispredicted all through a random value.
func neverEscaped(c byte) bool {
	const low = 1<<'-' | 1<<'.' | (1<<10-1)<<'0'
	const high = (1<<26-1)<<('A'-64) | 1<<('_'-64) | (1<<26-1)<<('a'-64)
	return [4]uint64{low, high}[c/64]>>(c%64)&1 != 0
}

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

func (style jsonStyle) escape(dst, text []byte) []byte {
	const short, letters = "\"\\\b\f\n\r\t", `"\bfnrt`
	for len(text) > 0 {
		if neverEscaped(text[0]) {
			dst, text = append(dst, text[0]), text[1:]
			continue
		}
		r, size := utf8.DecodeRune(text)
		switch {
		case strings.ContainsRune(style.also, r), style.nonASCII && r >= utf8.RuneSelf:
			dst = style.appendCode(dst, r)
		case strings.ContainsRune(short, r):
			dst = append(dst, '\\', letters[strings.IndexRune(short, r)])
		case r < ' ':
			dst = style.appendCode(dst, r)
		case r == '/' && style.slash:
			dst = append(dst, `\/`...)
		default:
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
	return dst
}

func (style jsonStyle) appendCode(dst []byte, r rune) []byte {
	if utf16.RuneLen(r) == 2 {
		high, low := utf16.EncodeRune(r)
		return style.appendCode(style.appendCode(dst, high), low)
	}
	return append(dst, '\\', 'u', style.hex[r>>12], style.hex[r>>8&0xf], style.hex[r>>4&0xf], style.hex[r&0xf])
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

func (style urlStyle) escape(dst, text []byte) []byte {
	for _, c := range text {
		switch {
		case neverEscaped(c), strings.IndexByte(style.kept, c) >= 0:
			dst = append(dst, c)
		case c == ' ' && style.plus:
			dst = append(dst, '+')
		default:
			dst = append(dst, '%', style.hex[c>>4], style.hex[c&0xf])
		}
	}
	return dst
}

// A quoteStyle is how a language or a shell writes a string between quotes.
type quoteStyle struct {
	backslashed string // characters that get a backslash
	lineEnds    bool   // line ends and tabs are written as \n, \r and \t
	apostrophe  string // what stands for one, where a backslash cannot
}

var quoteStyles = []quoteStyle{
	{backslashed: `\`, lineEnds: true},        // Node and Python, in quotes that the text lacks
	{backslashed: `\'`, lineEnds: true},       // the same in single quotes, and a shell's $'…'
	{backslashed: "\\\"$`"},                   // bash's export -p
	{apostrophe: `'\''`},                      // set -x
	{apostrophe: `'"'"'`},                     // dash's export -p, Python's shlex
	{backslashed: " !\"$&'()*,;<>?[\\]^`{|}"}, // printf %q
}

func (style quoteStyle) changes(text []byte) bool {
	return bytes.ContainsAny(text, style.backslashed) || style.lineEnds && bytes.ContainsAny(text, "\n\r\t") ||
		style.apostrophe != "" && bytes.IndexByte(text, '\'') >= 0
}

func (style quoteStyle) escape(dst, text []byte) []byte {
	for _, c := range text {
		switch {
		case neverEscaped(c):
			dst = append(dst, c)
		case c == '\'' && style.apostrophe != "":
			dst = append(dst, style.apostrophe...)
		case strings.IndexByte(style.backslashed, c) >= 0:
			dst = append(dst, '\\', c)
		case style.lineEnds && (c == '\n' || c == '\r' || c == '\t'):
			dst = append(dst, '\\', "nrt"[strings.IndexByte("\n\r\t", c)])
		default:
			dst = append(dst, c)
		}
	}
	return dst
}

// addCarriageReturns writes text as a terminal passes it on.
func addCarriageReturns(dst, text []byte) []byte {
	for _, c := range text {
		if c == '\n' {
			dst = append(dst, '\r')
		}
		dst = append(dst, c)
	}
	return dst
}

// joinWords writes text as `echo $NAME` does, without quotes.
func joinWords(dst, text []byte) []byte {
	between := ""
	for word := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r == ' ' || r == '\t' || r == '\n' }) {
		dst = append(dst, between...)
		dst = append(dst, word...)
		between = " "
	}
	return dst
}
