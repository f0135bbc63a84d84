// Package envfile reads and writes env files of two kinds. The one inside a pack is
// literal: see [Parse] and [WriteLine]. One that a person keeps may have references,
// as dotenv and its kin allow: see [Read] and [WriteSetting]. Nothing is ever run,
// and no error quotes the input.
package envfile

import (
	"bytes"
	"slices"
	"strings"
	"unicode"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/inplace"
)

const blanks = " \t"

// An Entry is one assignment. Its slices are valid until its File is closed.
type Entry struct {
	Name  string
	Value []byte
	Line  int

	text []byte // the assignment as written, with its line end
	spelling
}

// A spelling is what looseAssignment tells of how a value was written.
type spelling struct {
	quote    byte // or zero
	disputed bool // loaders differ on where the value starts or ends
}

// A File is a parsed env file.
type File struct {
	// Entries has each name once: where it first stood, with its last value.
	Entries []Entry
	// Repeated lists the names that were assigned more than once.
	Repeated []string
	// BadLines numbers the lines that are no assignment, comment or blank.
	BadLines []int

	values *crypto.Secret
}

// Close wipes the values.
func (f *File) Close() { f.values.Close() }

// Parse reads text, which must outlive the result.
func Parse(text []byte) *File { return parse(text, literalAssignment) }

// An assigner reads the assignment that starts text, appending its value to dst.
type assigner func(text, dst []byte) (a assignment, ok bool)

type assignment struct {
	name, value []byte
	rest        []byte // the lines after it
	spelling
}

func parse(text []byte, assign assigner) *File {
	const mostExpected = 1 << 15 // or a text of nothing but line ends would take a hundred times its size
	expected := min(bytes.Count(text, []byte("\n"))+1, mostExpected)
	file := &File{Entries: make([]Entry, 0, expected), values: crypto.NewSecret(len(text))}
	free := file.values.Bytes()[:0] // no value is longer than its text
	position, repeated := make(map[string]int, expected), map[string]bool{}
	inStrayValue, afterFullLine := false, false
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	for line := 1; len(text) > 0; {
		first, rest := cutLine(text)
		a, ok := assign(text, free)
		name, value := a.name, a.value
		switch {
		case isComment(first):
		case !ok || endsAValue(bytes.Trim(first, blanks), name, inStrayValue, afterFullLine):
			file.BadLines = append(file.BadLines, line)
			inStrayValue = true
		default:
			rest, free = a.rest, value[len(value):]
			entry := Entry{string(name), value[:len(value):len(value)], line, text[:len(text)-len(rest)], a.spelling}
			if i, seen := position[entry.Name]; !seen {
				position[entry.Name] = len(file.Entries)
				file.Entries = append(file.Entries, entry)
			} else {
				file.Entries[i] = entry
				if !repeated[entry.Name] {
					repeated[entry.Name] = true
					file.Repeated = append(file.Repeated, entry.Name)
				}
			}
			inStrayValue = bytes.HasPrefix(value, []byte("-----BEGIN")) && !bytes.Contains(value, []byte("-----END"))
			afterFullLine = len(value) >= 60 && only(value, "+/")
		}
		for len(text) > len(rest) {
			_, text = cutLine(text)
			line++
		}
	}
	return file
}

// endsAValue reports whether a line that reads as "name=" or "name==" is the
// padded end of unquoted base64. Taking it for an assignment would cut the
// value short, and publish the rest as a name.
func endsAValue(line, name []byte, inStrayValue, afterFullLine bool) bool {
	if padding := bytes.TrimPrefix(line, name); string(padding) != "=" && string(padding) != "==" {
		return false
	}
	mixed := bytes.ContainsFunc(name, unicode.IsLower) && bytes.ContainsFunc(name, unicode.IsUpper)
	random := mixed && (afterFullLine || len(name) >= 16 && bytes.ContainsFunc(name, unicode.IsDigit))
	return inStrayValue || len(line)%4 == 0 && only(name, "") && (random || len(line) == len(name)+2)
}

// literalAssignment is the assigner of a pack's own env file.
func literalAssignment(text, dst []byte) (a assignment, ok bool) {
	line, rest := cutLine(text)
	left, right, found := bytes.Cut(line, []byte("="))
	name, ok := nameIn(left)
	if !found || !ok {
		return a, false
	}
	if start := bytes.TrimLeft(right, blanks); startsQuoted(start) {
		value, rest, ok := quoted(text[len(line)-len(start):], dst)
		return assignment{name: name, value: value, rest: rest}, ok
	}
	return assignment{name: name, value: append(dst, bareValue(left, right)...), rest: rest}, true
}

// nameIn returns the name in the left side of an assignment.
func nameIn(left []byte) (name []byte, ok bool) {
	name = bytes.Trim(left, blanks)
	if after, exported := bytes.CutPrefix(name, []byte("export")); exported && startsBlank(after) {
		name = bytes.TrimLeft(after, blanks)
	}
	return name, ValidName(name)
}

// bareValue returns the right side of an assignment without its blanks and its comment.
func bareValue(left, right []byte) []byte {
	if start := bytes.TrimLeft(right, blanks); endsBlank(left) && len(start) > 1 && !startsBlank(start[1:]) {
		right = start // "A = #F00" is "A=#F00", while "A= #note" is a comment
	}
	for i := 1; i < len(right); i++ {
		if right[i] == '#' && startsBlank(right[i-1:]) {
			right = right[:i]
		}
	}
	return bytes.Trim(right, blanks)
}

// quoted reads the value whose opening quote starts text, over as many lines
// as it takes.
func quoted(text, dst []byte) (value, rest []byte, ok bool) {
	quote, end := text[0], closingQuote(text)
	if end < 0 {
		return nil, nil, false
	}
	trailer, rest := cutLine(text[end+1:])
	if !isComment(trailer) {
		return nil, nil, false
	}
	dst = appendLines(dst, text[1:end])
	if quote == '"' {
		dst = inplace.AppendUnescaped(dst[:0], dst)
	}
	return dst, rest, true
}

// appendLines appends text with each line end as LF.
func appendLines(dst, text []byte) []byte {
	for len(text) > 0 {
		line, next := cutLine(text)
		dst = append(dst, line...)
		if len(line) < len(text) {
			dst = append(dst, '\n')
		}
		text = next
	}
	return dst
}

// closingQuote returns where the quote that starts text is closed, or -1.
func closingQuote(text []byte) int {
	for i := 1; i < len(text); i++ {
		if text[i] == text[0] {
			return i
		}
		if text[0] == '"' && text[i] == '\\' {
			i++
		}
	}
	return -1
}

// cutLine splits text after its first LF, CRLF or CR.
func cutLine(text []byte) (line, rest []byte) {
	end := slices.IndexFunc(text, func(c byte) bool { return c == '\n' || c == '\r' })
	if end < 0 {
		return text, nil
	}
	if bytes.HasPrefix(text[end:], []byte("\r\n")) {
		return text[:end], text[end+2:]
	}
	return text[:end], text[end+1:]
}

// isComment also holds for a blank line.
func isComment(line []byte) bool {
	line = bytes.TrimLeft(line, blanks)
	return len(line) == 0 || line[0] == '#'
}

func startsBlank(text []byte) bool { return len(text) > 0 && strings.IndexByte(blanks, text[0]) >= 0 }

func endsBlank(text []byte) bool { return len(text) > 0 && startsBlank(text[len(text)-1:]) }

func startsQuoted(text []byte) bool { return len(text) > 0 && (text[0] == '"' || text[0] == '\'') }
