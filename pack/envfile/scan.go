package envfile

import (
	"bytes"
	"errors"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/inplace"
)

// maxNesting bounds references within references, as in ${A:-${B}}.
const maxNesting = 16

var (
	errNoReference      = errors.New("it is only text")
	errUnknownReference = errors.New("its form is unknown")
)

// A scanner turns the text of a value that is bare or in double quotes into a Template.
type scanner struct {
	quoted bool
	// asJSON decodes all of JSON's escapes, where dotenv and dotenvx keep most as they are.
	asJSON  bool
	scratch *crypto.Secret
	// disputed is set on meeting text that loaders read in different ways.
	disputed bool
}

// scan reads text to its end or, within a reference, past the brace that closes that.
func (s *scanner) scan(text []byte, depth int) (t Template, rest []byte, err error) {
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '}' && depth > 0:
			return s.appendText(t, text[:i]), text[i+1:], nil
		case c == '{' && depth > 0:
			s.disputed = true // a shell takes it for a reference all the same
			return nil, nil, errNoReference
		case (c == '\\' || c == '$') && bytes.HasPrefix(text[i+1:], []byte("$")):
			i++
		case c == '$':
			reference, after, err := s.reference(text[i+1:], depth)
			if errors.Is(err, errNoReference) && (depth == 0 || !bytes.HasPrefix(text[i:], []byte("${"))) {
				continue
			}
			if err != nil {
				return nil, nil, err
			}
			t = append(s.appendText(t, text[:i]), reference)
			text, i = after, -1
		}
	}
	if depth > 0 {
		return nil, nil, errNoReference
	}
	return s.appendText(t, text), nil, nil
}

// reference reads what follows a "$".
func (s *scanner) reference(text []byte, depth int) (p piece, rest []byte, err error) {
	inner, braced := bytes.CutPrefix(text, []byte("{"))
	if !braced {
		name, rest := cutName(text, "_")
		if len(name) == 0 || inplace.IsDigit(name[0]) {
			return piece{}, nil, errNoReference
		}
		return piece{name: string(name), unbraced: true}, rest, nil
	}
	name, rest := cutName(inner, "_.")
	if len(name) > 0 && depth < maxNesting {
		if after, closed := bytes.CutPrefix(rest, []byte("}")); closed {
			return piece{name: string(name)}, after, nil
		}
		for _, operator := range operators {
			if after, found := bytes.CutPrefix(rest, []byte(operator)); found {
				word, after, err := s.scan(after, depth+1)
				return piece{name: string(name), operator: operator, word: word}, after, err
			}
		}
	}
	// Loaders leave "${}" and "${{ x }}" alone, and make something of "${A:?}" and "${A_${B}}".
	if brace := bytes.IndexAny(inner, "{}"); brace > 0 && (inner[brace] == '}' || inner[brace-1] == '$') {
		return piece{}, nil, errUnknownReference
	}
	return piece{}, nil, errNoReference
}

func cutName(text []byte, others string) (name, rest []byte) {
	end := 0
	for end < len(text) && only(text[end:end+1], others) {
		end++
	}
	return text[:end], text[end:]
}

// appendText adds text that holds no reference, with its escapes decoded.
func (s *scanner) appendText(t Template, text []byte) Template {
	if len(text) == 0 {
		return t
	}
	decode := func(dst, text []byte) []byte { return append(dst, text...) }
	switch {
	case s.quoted && s.asJSON:
		decode = inplace.AppendUnescaped
	case s.quoted:
		decode = appendAsLoadersDo
	}
	decoded, start := s.scratch.Extend(len(text))[:0], 0 // no escape is shorter than its meaning
	defer s.scratch.Truncate(0)
	for i := 0; i < len(text)-1; i++ {
		switch next := text[i+1]; {
		case text[i] != '\\':
		case next == '$':
			decoded, start = decode(decoded, text[start:i]), i+1
		case s.quoted:
			s.disputed = s.disputed || !s.asJSON && strings.IndexByte(disputedEscapes, next) >= 0
			i++
		}
	}
	return append(t, piece{text: crypto.Seal(decode(decoded, text[start:]))})
}

// appendAsLoadersDo decodes \n and \r wherever they stand, and \t and \b unless
// another backslash comes before.
func appendAsLoadersDo(dst, text []byte) []byte {
	const letters, meanings = "nrtb", "\n\r\t\b"
	for i, escaped := 0, false; i < len(text); i++ {
		escape := -1
		if text[i] == '\\' && i+1 < len(text) {
			escape = strings.IndexByte(letters, text[i+1])
		}
		if escape < 0 || escaped && escape > 1 {
			dst = append(dst, text[i])
			escaped = text[i] == '\\' && !escaped
			continue
		}
		dst, escaped = append(dst, meanings[escape]), false
		i++
	}
	return dst
}

// disputedEscapes are those of JSON that some loaders decode, and some do not.
const disputedEscapes = `"\/bftu`
