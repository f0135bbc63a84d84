package envfile

import (
	"bytes"

	"github.com/envofs/envofs/crypto"
)

// A Setting is a variable of a file that a person keeps.
type Setting struct {
	Name string
	Line int
	// Template is nil if Value is the whole value.
	Value    crypto.Sealed
	Template Template
	// Disputed is set if other loaders would read another value.
	Disputed bool
	// UnknownReference is set for a "${…}" that has no meaning here. There is then no value.
	UnknownReference bool
	// Keeper names the tool that has the real value, if the file holds only its placeholder.
	Keeper Keeper
	// KeepersOwn is set for a variable that dotenvx has added for itself.
	KeepersOwn bool
}

// A Reading is what a person's env file says.
type Reading struct {
	Settings []Setting
	// Repeated and BadLines are as in File.
	Repeated []string
	BadLines []int
}

// ReadLiterally reads text as Parse does.
func ReadLiterally(text []byte) Reading {
	return readingOf(Parse(text), func(e Entry) Setting { return Setting{Value: crypto.Seal(e.Value)} })
}

// Read reads text as dotenv and its kin do, and runs nothing. Its templates are
// yet to be settled.
func Read(text []byte) Reading {
	var scratch crypto.Secret
	defer scratch.Close()
	return readingOf(parse(text, looseAssignment), func(e Entry) Setting {
		setting := e.setting(&scratch)
		setting.KeepersOwn = isKeepersOwn(e.Name) && !e.markedLiteral()
		return setting
	})
}

func readingOf(file *File, settingOf func(Entry) Setting) Reading {
	defer file.Close()
	reading := Reading{Repeated: file.Repeated, BadLines: file.BadLines}
	for _, entry := range file.Entries {
		setting := settingOf(entry)
		setting.Name, setting.Line = entry.Name, entry.Line
		reading.Settings = append(reading.Settings, setting)
	}
	return reading
}

// setting interprets an Entry of looseAssignment.
func (e Entry) setting(scratch *crypto.Secret) Setting {
	if keeper := keeperOf(e.Value); keeper != "" && !e.markedLiteral() {
		return Setting{Keeper: keeper}
	}
	if e.quote == '\'' || e.quote == '`' {
		return Setting{Value: crypto.Seal(e.Value), Disputed: e.disputed}
	}
	s := scanner{quoted: e.quote == '"', asJSON: e.markedLiteral(), scratch: scratch, disputed: e.disputed}
	template, _, err := s.scan(e.Value, 0)
	switch {
	case err != nil:
		return Setting{UnknownReference: true}
	case len(template) == 0:
		return Setting{}
	case len(template) == 1 && template[0].name == "":
		return Setting{Value: template[0].text, Disputed: s.disputed}
	}
	return Setting{Template: template, Disputed: s.disputed}
}

// looseAssignment is an assigner for the forms that loaders accept. It leaves a
// value's escapes and references as they are written.
func looseAssignment(text, dst []byte) (a assignment, ok bool) {
	line, rest := cutLine(text)
	separator := bytes.IndexAny(line, "=:")
	if separator < 0 {
		return a, false
	}
	left, right := line[:separator], line[separator+1:]
	name, ok := nameIn(left)
	if !ok || line[separator] == ':' && (!startsBlank(right) || endsBlank(left)) {
		return a, false
	}
	start := bytes.TrimLeft(right, blanks)
	if startsQuoted(start) || bytes.HasPrefix(start, []byte("`")) {
		quoted := text[len(line)-len(start):]
		if end := lastQuote(quoted); end > 0 {
			_, after := cutLine(quoted[end:])
			return assignment{name: name, value: appendLines(dst, quoted[1:end]), rest: after, spelling: spelling{quote: start[0]}}, true
		}
	}
	value := bytes.TrimSpace(bareValue(left, right)) // a no-break space too
	a = assignment{name: name, rest: rest, spelling: spelling{disputed: bytes.Contains(value, []byte("#"))}}
	if startsQuoted(value) {
		// Loaders take the outer quotes off "{"a":1}", where a shell takes all of them off.
		joinsShellWords := bytes.Contains(value, []byte(`'\''`)) || bytes.Contains(value, []byte(`'"'"'`))
		if len(value) < 2 || value[len(value)-1] != value[0] || joinsShellWords {
			return a, false
		}
		a.quote, a.disputed, value = value[0], true, value[1:len(value)-1]
	}
	a.value = append(dst, value...)
	return a, true
}

// lastQuote returns where the quote that starts text ends its value, or -1. One
// after a backslash does so only if no later one can, as in 'C:\dir\'.
func lastQuote(text []byte) int {
	quote, escaped := text[0], -1
	for i, backslashes := 1, 0; i < len(text); i++ {
		if text[i] == quote {
			after := bytes.TrimLeft(text[i+1:], blanks)
			endsLine := len(after) == 0 || after[0] == '#' || after[0] == '\r' || after[0] == '\n'
			closes := backslashes == 0 || quote == '"' && backslashes%2 == 0
			switch {
			case closes && endsLine:
				return i
			case closes:
				return escaped
			case endsLine:
				escaped = i
			}
		}
		backslashes++
		if text[i] != '\\' {
			backslashes = 0
		}
	}
	return escaped
}
