package envfile

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/envofs/envofs/crypto"
)

// WriteSetting writes an assignment from which Read gets exactly value, in the
// form that the most other loaders understand too.
func WriteSetting(w *crypto.Secret, name string, value []byte) {
	isControl := func(r rune) bool { return r < ' ' && r != '\n' && r != '\t' }
	w.WriteString(name + "=")
	start, escaped := len(w.Bytes()), false
	switch {
	case len(value) > 0 && only(value, bareCharacters):
		w.Write(value)
	case !bytes.Contains(value, []byte("'")) && !bytes.HasSuffix(value, []byte(`\`)) && !bytes.ContainsFunc(value, isControl):
		w.WriteByte('\'')
		w.Write(value)
		w.WriteByte('\'')
	default:
		w.WriteByte('"')
		writeEscaped(w, value, "")
		w.WriteByte('"')
		escaped = hasJSONEscape(w.Bytes()[start:])
	}
	if escaped || keeperOf(value) != "" || isKeepersOwn(name) {
		w.WriteString(" " + LiteralComment)
	}
	w.WriteByte('\n')
}

// WriteTemplate writes an assignment from which Read gets a settled template again.
func WriteTemplate(w *crypto.Secret, name string, t Template) {
	var scratch crypto.Secret
	defer scratch.Close()
	w.WriteString(name + `="`)
	start := len(w.Bytes())
	t.write(w, &scratch, "")
	needsMark := keeperOf(w.Bytes()[start:]) != "" || hasJSONEscape(w.Bytes()[start:])
	w.WriteByte('"')
	if needsMark {
		w.WriteString(" " + LiteralComment)
	}
	w.WriteByte('\n')
}

// hasJSONEscape reports whether written text has an escape that is decoded only
// before a LiteralComment.
func hasJSONEscape(text []byte) bool {
	return bytes.Contains(text, []byte(`\\`)) || bytes.Contains(text, []byte(`\"`)) || bytes.Contains(text, []byte(`\u`))
}

func (t Template) write(w, scratch *crypto.Secret, special string) {
	for i, p := range t {
		if p.name != "" {
			w.WriteString("${" + p.name + p.operator)
			p.word.write(w, scratch, "{}")
			w.WriteByte('}')
			continue
		}
		text := p.text.AppendTo(scratch)
		if head, found := bytes.CutSuffix(text, []byte(`\`)); found && i+1 < len(t) {
			writeEscaped(w, head, special)
			w.WriteString(`\u005c`) // a backslash before the "$" would make it text
		} else {
			writeEscaped(w, text, special)
		}
		scratch.Truncate(0)
	}
}

// writeEscaped writes text for double quotes, with the special characters as \uXXXX.
func writeEscaped(w *crypto.Secret, text []byte, special string) {
	const meanings, letters = "\"\\$\n\r", `"\$nr`
	for _, c := range text {
		switch i := strings.IndexByte(meanings, c); {
		case i >= 0:
			w.WriteByte('\\')
			w.WriteByte(letters[i])
		case c < ' ' && c != '\t' || strings.IndexByte(special, c) >= 0:
			fmt.Fprintf(w, `\u%04x`, c)
		default:
			w.WriteByte(c)
		}
	}
}
