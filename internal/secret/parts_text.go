package secret

import (
	"bytes"
	"encoding/hex"
	"strings"
	"unicode/utf8"

	"github.com/envofs/envofs/internal/inplace"
)

// text divides a range that may hold URLs, name=value fields and words.
func (d *division) text(start, end int) {
	const longestScheme = len("postgresql+psycopg2")
	d.fields(start, end)
	for {
		i := bytes.Index(d.value[start:end], []byte("://"))
		if i < 0 {
			d.words(start, end)
			return
		}
		authority := start + i + len("://")
		scheme := start + i
		for scheme > max(start, start+i-longestScheme) && isSchemeByte(d.value[scheme-1]) {
			scheme--
		}
		d.words(start, scheme)
		d.lead(scheme, authority)
		start = d.authority(authority, end)
	}
}

// dataSource divides a range if it names a database with a password but is no
// URL, and reports whether it does: app:PASSWORD@tcp(db:3306)/app for Go's MySQL
// driver, or jdbc:oracle:thin:app/PASSWORD@db:1521/app for Oracle.
func (d *division) dataSource(start, end int) bool {
	text := d.value[start:end]
	at := bytes.LastIndexByte(text, '@')
	if at < 0 || bytes.Contains(text[:at], []byte("://")) {
		return false
	}
	user := 0
	if inplace.HasPrefix(text, "jdbc:oracle:") {
		driver := len("jdbc:oracle:")
		user = driver + inplace.LeadingRun(text[driver:], inplace.IsLetter) + len(":")
	}
	separator := user + inplace.LeadingRun(text[user:], inplace.IsTokenByte)
	if separator >= at || text[separator] != ':' && text[separator] != '/' {
		return false
	}
	place := text[at+1:]
	_, hasPort := cutPort(place[:inplace.LeadingRun(place, isHostByte)])
	if user == 0 && !hasPort && !inplace.HasPrefix(place, "tcp(") && !inplace.HasPrefix(place, "unix(") && !inplace.HasPrefix(place, "/") {
		return false // an e-mail address, or a version as in actions/checkout@v4
	}
	d.words(start+user, start+separator)
	d.password(start+separator+1, start+at, appendPercentDecoded)
	d.text(start+at+1, end)
	return true
}

// authority divides the user, password and host that start a range, and returns where they end.
func (d *division) authority(start, end int) int {
	text := d.value[start:end]
	if next := bytes.Index(text, []byte("://")); next >= 0 {
		text = text[:next]
	}
	host := start
	if n := userInfoLength(text); n >= 0 {
		user, _, hasPassword := bytes.Cut(text[:n], []byte(":"))
		d.words(start, start+len(user))
		if hasPassword {
			d.password(start+len(user)+1, start+n, appendPercentDecoded)
		}
		host += n + 1
	}
	hostEnd := host + inplace.LeadingRun(d.value[host:start+len(text)], isHostByte)
	if host == start && d.layout.Lead == start {
		d.layout.Lead = hostEnd
	}
	return hostEnd
}

func isHostByte(c byte) bool { return inplace.IsTokenByte(c) || strings.IndexByte(".:[]", c) >= 0 }

// userInfoLength returns the place of the "@" before a URL's host, or -1.
// People leave "/", "?", "#" and "@" unescaped in passwords.
func userInfoLength(text []byte) int {
	text, _, _ = bytes.Cut(text, []byte("\n"))
	strict := text[:inplace.LeadingRun(text, func(c byte) bool { return c != '/' && c != '?' && c != '#' })]
	colon, at := bytes.IndexByte(strict, ':'), bytes.LastIndexByte(strict, '@')
	if host, _ := cutPort(strict[at+1:]); colon < 0 || at < 0 && len(host) < len(strict) || at >= 0 && at < colon {
		return at // there is no password
	}
	beforeQuery, _, _ := bytes.Cut(text, []byte("?"))
	if last := bytes.LastIndexByte(beforeQuery, '@'); last >= 0 {
		return last
	}
	return bytes.LastIndexByte(text, '@')
}

func appendPercentDecoded(dst, text []byte) []byte {
	for i := 0; i < len(text); i++ {
		if text[i] == '%' && i+3 <= len(text) && inplace.ConsistsOf(text[i+1:i+3], inplace.IsHexDigit) {
			dst, _ = hex.AppendDecode(dst, text[i+1:i+3])
			i += 2
		} else {
			dst = append(dst, text[i])
		}
	}
	return dst
}

// fields finds the passwords of a query or a connection string: name=value, up to "&", ";" or white space.
func (d *division) fields(start, end int) {
	for at := start; at < end; at++ {
		name := d.value[at:][:inplace.LeadingRun(d.value[at:end], inplace.IsTokenByte)]
		at += len(name)
		if at == end || d.value[at] != '=' || len(name) == 0 || !readsAsWords(name) {
			continue
		}
		rest := d.value[at+1 : min(at+1+longestPassword, end)]
		text := rest[:inplace.LeadingRun(rest, func(c byte) bool { return c > ' ' && c != '&' && c != ';' })]
		if isPassword(string(name), text) {
			d.password(at+1, at+1+len(text), appendPercentDecoded)
		}
	}
}

// words marks all of a range but the long stretches that read as words, as a
// path, a sentence or "?sslmode=require" does.
func (d *division) words(start, end int) {
	random := start
	for at := start; at < end; {
		size, hasWord := wordStretch(d.value[at:end])
		if hasWord && size >= shortestRange {
			if at > random {
				d.random(random, at+margin)
			}
			random = at + size
			if random < end {
				random -= margin
			}
		}
		at += size
		at += max(inplace.LeadingRun(d.value[at:end], inplace.IsAlphanumeric), 1)
	}
	d.random(random, end)
}

func readsAsWords(text []byte) bool {
	size, _ := wordStretch(text)
	return size == len(text)
}

// wordStretch counts the bytes at the start of text that are words, short
// numbers and ordinary punctuation.
func wordStretch(text []byte) (size int, hasWord bool) {
	for size < len(text) {
		rest := text[size:]
		run := rest[:inplace.LeadingRun(rest, inplace.IsAlphanumeric)]
		switch {
		case len(run) > 0 && !isWordOrNumber(run):
			return size, hasWord
		case len(run) > 0:
			hasWord = hasWord || len(run) >= 3 && !inplace.ConsistsOf(run, inplace.IsHexDigit)
			size += len(run)
		case rest[0] >= utf8.RuneSelf: // a letter of some other script
			r, n := utf8.DecodeRune(rest)
			if r == utf8.RuneError {
				return size, hasWord
			}
			size, hasWord = size+n, true
		case inplace.HasPrefix(rest, `\n`):
			size += 2
		case strings.IndexByte(" \t\r\n-_./\\:,;=@&?!*'\"()[]{}", rest[0]) >= 0:
			size++
		default:
			return size, hasWord
		}
	}
	return size, hasWord
}

// isWordOrNumber accepts letters and digits such as "retryWrites", "UTC", "oauth2" and "20250929".
func isWordOrNumber(run []byte) bool {
	letters := inplace.LeadingRun(run, inplace.IsLetter)
	digits := inplace.LeadingRun(run[letters:], inplace.IsDigit)
	switch {
	case letters == 0:
		return digits == len(run) && digits <= len("20250929")
	case letters+digits < len(run), digits > 4:
		return false
	case inplace.ConsistsOf(run[:letters], inplace.IsUpper):
		return isPronounceable(run[:letters])
	}
	for rest := run[:letters]; len(rest) > 0; {
		word := rest[:1+inplace.LeadingRun(rest[1:], inplace.IsLower)]
		inCamelCase := len(word) < letters
		if !isPronounceable(word) || inCamelCase && (len(word) < 2 || vowels(word) == 0) {
			return false
		}
		rest = rest[len(word):]
	}
	return true
}

// isPronounceable lets any short abbreviation pass, such as "https" or "src".
func isPronounceable(word []byte) bool {
	const longestAbbreviation, longestWord = 5, 15
	return len(word) <= longestAbbreviation || len(word) <= longestWord && vowels(word)*5 >= len(word)
}

func vowels(word []byte) int {
	n := 0
	for _, c := range word {
		if strings.IndexByte("aeiouy", c|0x20) >= 0 {
			n++
		}
	}
	return n
}
