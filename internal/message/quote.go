package message

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// ForTerminal returns s on one line, with escape sequences, direction overrides
// and invalid UTF-8 spelled out so that a terminal cannot act on them.
func ForTerminal(s string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(s[:size])
		} else {
			out.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return out.String()
}

// ForMarkdown returns s as a code span that nothing in s can close.
func ForMarkdown(s string) string {
	s = cmp.Or(ForTerminal(s), " ") // two bare backticks would open a span
	fence := "`"
	for strings.Contains(s, fence) {
		fence += fence
	}
	if len(fence) > 1 {
		s = " " + s + " "
	}
	return fence + s + fence
}

// ForShell returns s as one word of a POSIX shell command.
func ForShell(s string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_./:@%+,-", r)
	}
	if s != "" && !strings.ContainsFunc(s, special) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// ForGitIgnore returns a pattern that matches path below the top of a work tree.
// A pattern cannot hold a line end, so a wildcard stands in for one.
func ForGitIgnore(path string) string {
	var out strings.Builder
	out.WriteByte('/')
	for _, c := range []byte(path) {
		switch c {
		case '\n', '\r':
			c = '?'
		case '\\', '*', '?', '[', ' ':
			out.WriteByte('\\')
		}
		out.WriteByte(c)
	}
	return out.String()
}

// ToUTF8 returns s in a form that JSON carries whole, since a path may hold any
// bytes. Ordinary text stays as it is.
func ToUTF8(s string) string {
	if utf8.ValidString(s) && !strings.HasPrefix(s, `"`) {
		return s
	}
	return strconv.Quote(s)
}

// FromUTF8 undoes ToUTF8.
func FromUTF8(s string) string {
	if original, err := strconv.Unquote(s); err == nil && strings.HasPrefix(s, `"`) {
		return original
	}
	return s
}

// JSON returns a value indented for a person to read. It is for our own types,
// which cannot fail to be encoded.
func JSON(value any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return text.Bytes()
}
