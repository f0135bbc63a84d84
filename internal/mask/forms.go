package mask

import (
	"bytes"
	"encoding/base64"
	"slices"

	"github.com/envofs/envofs/crypto"
)

// A speller writes the forms of one secret after another into an arena.
type speller struct {
	arena *crypto.Secret
	spans []span // of the arena, which moves as it grows
	name  string // of the current secret
	first int    // its first span

	source, encoded crypto.Secret
}

// spell returns the forms of secrets, whose text it keeps in arena.
func spell(secrets []Secret, arena *crypto.Secret) []form {
	s := speller{arena: arena}
	defer s.source.Close()
	defer s.encoded.Close()
	for _, secret := range secrets {
		if len(secret.Value) < MinLength {
			continue
		}
		s.name, s.first = secret.Name, len(s.spans)
		s.spellBase64(secret.Value)
		// A shell's $(…) drops the line end that a value from a file has.
		if trimmed := bytes.Trim(secret.Value, "\r\n"); len(trimmed) >= MinLength && len(trimmed) < len(secret.Value) {
			secret.Value = trimmed
			s.spellBase64(trimmed)
		}
		s.spellEscaped(secret.Value)
	}
	forms := make([]form, len(s.spans))
	for i, span := range s.spans {
		forms[i] = form{span.name, arena.Bytes()[span.start:span.end]}
	}
	return forms
}

func (s *speller) spellEscaped(value []byte) {
	s.add(value)
	if !slices.ContainsFunc(value, func(c byte) bool { return !neverEscaped(c) }) {
		return
	}
	for _, style := range jsonStyles {
		s.add(rewrite(&s.encoded, value, style.escape))
	}
	for _, style := range urlStyles {
		s.add(rewrite(&s.encoded, value, style.escape))
	}
	s.add(rewrite(&s.encoded, value, joinWords))
	// A transcript is JSON, and what it quotes may be JSON or from a terminal.
	s.add(rewrite(&s.encoded, rewrite(&s.source, value, plainJSON.escape), plainJSON.escape))
	onTerminal := rewrite(&s.source, value, addCarriageReturns)
	s.add(onTerminal)
	s.add(rewrite(&s.encoded, onTerminal, plainJSON.escape))
}

// spellBase64 adds what value becomes after 0, 1 or 2 other bytes. A character
// at either end may also hold bits of a neighbour, so the shortest form goes
// without; the longer ones are for a value at the end of the encoded data.
func (s *speller) spellBase64(value []byte) {
	for before := range 3 {
		s.source.Truncate(0)
		s.source.Extend(before)
		s.source.Write(value)
		source := s.source.Bytes()
		first, shared := (8*before+5)/6, 8*len(source)/6
		for _, alphabet := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			s.encoded.Truncate(0)
			text := s.encoded.Extend(alphabet.EncodedLen(len(source)))
			alphabet.Encode(text, source)
			s.add(text[first:])
			s.add(bytes.TrimRight(text[first:], "="))
			s.add(text[first:shared])
		}
	}
}

// add records text as a search will see it, which is without the line ends of
// wrapped base64. Whether its first line end is one depends on what precedes it.
func (s *speller) add(text []byte) {
	if bytes.IndexByte(text, '\n') < 0 && bytes.IndexByte(text, '\r') < 0 && bytes.IndexByte(text, '\\') < 0 {
		start := len(s.arena.Bytes())
		s.arena.Write(text)
		s.keep(start)
		return
	}
	for _, u := range []unwrapper{{}, {run: wrapWidth}} {
		start := len(s.arena.Bytes())
		for rest := text; len(rest) > 0; {
			kept, dropped := u.next(rest)
			s.arena.Write(rest[:kept])
			rest = rest[kept+dropped:]
		}
		s.keep(start)
	}
}

// keep makes a form of the arena's bytes from start, unless the secret has it
// already. A form that starts another one shares its bytes.
func (s *speller) keep(start int) {
	arena := s.arena.Bytes()
	text := arena[start:]
	wanted, at := len(text) >= MinLength, int64(start)
	for _, other := range s.spans[s.first:] {
		if whole := arena[other.start:other.end]; bytes.HasPrefix(whole, text) {
			wanted, at = wanted && len(whole) > len(text), other.start
		}
	}
	if wanted {
		s.spans = append(s.spans, span{at, at + int64(len(text)), s.name})
	}
	if !wanted || at != int64(start) {
		s.arena.Truncate(start)
	}
}

// rewrite replaces the content of dst with what escape makes of text.
func rewrite(dst *crypto.Secret, text []byte, escape func(dst *crypto.Secret, text []byte)) []byte {
	dst.Truncate(0)
	escape(dst, text)
	return dst.Bytes()
}
