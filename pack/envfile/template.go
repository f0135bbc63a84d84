package envfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
)

// A Template is a value that refers to other variables. Its text may be a secret,
// so that is sealed.
type Template []piece

// A piece is text or, if it has a name, a reference.
type piece struct {
	text crypto.Sealed

	name     string
	operator string   // one of operators, or empty
	word     Template // what follows the operator
	unbraced bool     // $NAME, which is only text if there is no such variable
}

// operators have the meaning that a shell gives them. With a colon, an empty
// variable counts as absent.
var operators = []string{":-", "-", ":+", "+"}

// takesWord reports whether a reference stands for its word, given its variable.
func (p piece) takesWord(value crypto.Sealed, exists bool) bool {
	if strings.HasPrefix(p.operator, ":") && value.Len() == 0 {
		exists = false
	}
	if exists {
		return strings.HasSuffix(p.operator, "+")
	}
	return strings.HasSuffix(p.operator, "-")
}

// Names returns the variables that t refers to, sorted and each once.
func (t Template) Names() (names []string) {
	for _, p := range t {
		if p.name != "" {
			names = append(append(names, p.name), p.word.Names()...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Fingerprint is equal only for equal templates. It holds within this process.
func (t Template) Fingerprint() string {
	var text strings.Builder
	for _, p := range t {
		fmt.Fprintf(&text, "(%x %s %s %s)", p.text.Sum(), p.name, p.operator, p.word.Fingerprint())
	}
	return text.String()
}

// Settle decides once what is a reference in the template of the variable self.
// A $word that names no variable becomes text, so that a variable which is added
// later cannot change a password. In PORT=${PORT:-80}, PORT counts as absent.
func (t Template) Settle(self string, exists func(name string) bool) (settled Template) {
	for _, p := range t {
		p.word = p.word.Settle(self, exists)
		switch {
		case p.unbraced && !exists(p.name):
			settled = append(settled, piece{text: crypto.Seal([]byte("$" + p.name))})
		case p.name != self || p.operator == "":
			p.unbraced = false
			settled = append(settled, p)
		case p.takesWord(crypto.Sealed{}, false):
			settled = append(settled, p.word...)
		}
	}
	return settled.joined()
}

// joined returns t with each run of text as one piece.
func (t Template) joined() (joined Template) {
	var run []crypto.Sealed
	endRun := func() {
		if text := concat(run); text.Len() > 0 {
			joined = append(joined, piece{text: text})
		}
		run = nil
	}
	for _, p := range t {
		if p.name == "" {
			run = append(run, p.text)
		} else {
			endRun()
			joined = append(joined, p)
		}
	}
	endRun()
	return joined
}

func concat(parts []crypto.Sealed) (whole crypto.Sealed) {
	if len(parts) == 1 {
		return parts[0]
	}
	var text crypto.Secret
	defer text.Close()
	crypto.Discreetly(func() {
		for _, part := range parts {
			part.AppendTo(&text)
		}
		whole = crypto.Seal(text.Bytes())
	})
	return whole
}

// A Lookup returns the value of a variable, if that exists.
type Lookup func(name string) (value crypto.Sealed, exists bool)

// Expand returns the template's value, and the variables that it cannot do without
// and that do not exist. A value of more than limit bytes is crypto.ErrTooLong.
func (t Template) Expand(lookup Lookup, limit int) (value crypto.Sealed, missing []string, err error) {
	parts, missing := t.parts(lookup)
	size := 0
	for _, part := range parts {
		size += part.Len()
	}
	if size > limit {
		return crypto.Sealed{}, missing, crypto.ErrTooLong
	}
	return concat(parts), missing, nil
}

func (t Template) parts(lookup Lookup) (parts []crypto.Sealed, missing []string) {
	for _, p := range t {
		if p.name == "" {
			parts = append(parts, p.text)
			continue
		}
		switch value, exists := lookup(p.name); {
		case p.takesWord(value, exists):
			wordParts, wordMissing := p.word.parts(lookup)
			parts, missing = append(parts, wordParts...), append(missing, wordMissing...)
		case exists:
			parts = append(parts, value)
		case p.operator == "":
			missing = append(missing, p.name)
		}
	}
	return parts, missing
}
