package inplace

import (
	"bytes"
	"encoding/hex"
	"io"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Each letter of escapeLetters, after a backslash, stands for the byte at the
// same place in escapedBytes.
const (
	escapeLetters = `"\bfnrt/`
	escapedBytes  = "\"\\\b\f\n\r\t/"
)

// AppendUnescaped appends text to dst with its JSON escapes decoded. An unknown
// escape keeps its backslash. The result is never longer than text, so dst may
// be text[:0].
func AppendUnescaped(dst, text []byte) []byte {
	for {
		at := bytes.IndexByte(text, '\\')
		if at < 0 || at == len(text)-1 {
			return append(dst, text...)
		}
		dst, text = append(dst, text[:at]...), text[at:]
		if i := strings.IndexByte(escapeLetters, text[1]); i >= 0 {
			dst, text = append(dst, escapedBytes[i]), text[2:]
		} else if r, size := codePoint(text); size > 0 {
			dst, text = utf8.AppendRune(dst, r), text[size:]
		} else {
			dst, text = append(dst, '\\'), text[1:]
		}
	}
}

// codePoint decodes the \uXXXX, or the surrogate pair, that starts text.
func codePoint(text []byte) (r rune, size int) {
	first, ok := codeUnit(text)
	if !ok {
		return 0, 0
	}
	second, _ := codeUnit(text[6:])
	if pair := utf16.DecodeRune(first, second); pair != utf8.RuneError {
		return pair, 12
	}
	return first, 6
}

func codeUnit(text []byte) (rune, bool) {
	var unit [2]byte
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0, false
	}
	_, err := hex.Decode(unit[:], text[2:6])
	return rune(unit[0])<<8 | rune(unit[1]), err == nil
}

// A Writer collects text in memory, where a write cannot fail.
// *crypto.Secret and *bytes.Buffer are Writers.
type Writer interface {
	io.Writer
	io.StringWriter
	io.ByteWriter
}

// WriteString writes text as a JSON string, byte for byte as JavaScript's
// JSON.stringify would.
func WriteString(w Writer, text []byte) {
	const digits = "0123456789abcdef"
	w.WriteByte('"')
	for _, c := range text {
		switch i := strings.IndexByte(escapedBytes, c); {
		case i >= 0 && c != '/':
			w.WriteByte('\\')
			w.WriteByte(escapeLetters[i])
		case c < ' ':
			w.WriteString(`\u00`)
			w.WriteByte(digits[c>>4])
			w.WriteByte(digits[c&0xf])
		default:
			w.WriteByte(c)
		}
	}
	w.WriteByte('"')
}
