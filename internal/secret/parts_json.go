package secret

import (
	"bytes"
	"slices"

	"github.com/envofs/envofs/internal/inplace"
)

func isJSON(text []byte) bool {
	text = bytes.TrimSpace(text)
	if !inplace.HasPrefix(text, "{") && !inplace.HasPrefix(text, "[") {
		return false
	}
	// The quotes are escaped if the JSON is itself in a string.
	first := bytes.TrimLeft(text, "{[ \t\r\n\\n")
	return inplace.HasPrefix(first, `"`) && (text[len(text)-1] == '}' || text[len(text)-1] == ']')
}

// publicFields identify a Google service account or OAuth client. They look
// random, and are in every listing of a project.
var publicFields = []string{"project_id", "quota_project_id", "client_id", "client_email", "client_x509_cert_url"}

// json divides each string by the name of its field.
func (d *division) json(start, end int) {
	var field string
	for at := start; at < end; {
		open, closed := nextString(d.value[:end], at)
		d.words(at, open)
		if open == end {
			return
		}
		text := d.value[open+1 : closed]
		at = min(closed+1, end)
		if d.layout.Lead == 0 {
			d.lead(start, at)
		}
		switch isKey := inplace.HasPrefix(bytes.TrimSpace(d.value[at:end]), ":"); {
		case isKey && inplace.LongestRun(text, inplace.IsAlphanumeric) >= 20 && !readsAsWords(text): // a table of tokens
			field = ""
			d.words(open+1, closed)
		case isKey:
			field = string(text)
		case !slices.Contains(publicFields, field):
			d.jsonString(open+1, closed, field)
		}
	}
}

// nextString returns the places of the quotes around the next JSON string, or
// len(text) for one that is missing.
func nextString(text []byte, from int) (open, closed int) {
	open = from + inplace.LeadingRun(text[from:], func(c byte) bool { return c != '"' })
	for closed = open + 1; closed < len(text) && text[closed] != '"'; closed++ {
		if text[closed] == '\\' {
			closed++
		}
	}
	return open, min(closed, len(text))
}

func (d *division) jsonString(start, end int, field string) {
	text := d.value[start:end]
	credential := isCredentialName(field)
	switch {
	case isPassword(field, text):
		d.password(start, end, inplace.AppendUnescaped)
	case isJSON(text):
		d.decoded(text, inplace.AppendUnescaped, divider(false, d.depth+1))
	default:
		d.depth++
		d.any(start, end, credential && !readsAsWords(text))
		d.depth--
		if bytes.Contains(text, []byte(`\u`)) && !readsAsWords(text) { // squeezing undoes the other escapes
			d.decoded(text, inplace.AppendUnescaped, divider(credential, d.depth+1))
		}
	}
}
