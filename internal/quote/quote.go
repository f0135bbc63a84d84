// Package quote keeps other people's text as text in the places where envofs
// writes it: a terminal, Markdown, a shell command and a git ignore file.
package quote

import (
	"cmp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Terminal returns s on one line, with escape sequences, direction overrides
// and invalid UTF-8 spelled out so that a terminal cannot act on them.
func Terminal(s string) string {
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

// Markdown returns s as a code span that nothing in s can close.
func Markdown(s string) string {
	s = cmp.Or(Terminal(s), " ") // two bare backticks would open a span
	fence := "`"
	for strings.Contains(s, fence) {
		fence += fence
	}
	if len(fence) > 1 {
		s = " " + s + " "
	}
	return fence + s + fence
}

// Shell returns s as one word of a POSIX shell command.
func Shell(s string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_./:@%+,-", r)
	}
	if s != "" && !strings.ContainsFunc(s, special) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// GitIgnore returns a pattern that matches path below the top of a work tree.
// A pattern cannot hold a line end, so a wildcard stands in for one.
func GitIgnore(path string) string {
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
