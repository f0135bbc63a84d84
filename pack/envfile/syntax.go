package envfile

import (
	"bytes"
	"strings"

	"github.com/envofs/envofs/internal/inplace"
)

// only reports whether text has nothing but ASCII letters, digits and others.
func only[T string | []byte](text T, others string) bool {
	for i := range len(text) {
		if !inplace.IsAlphanumeric(text[i]) && strings.IndexByte(others, text[i]) < 0 {
			return false
		}
	}
	return true
}

// ValidName reports whether an env file can hold name: letters, digits, "_",
// "." and "-". Such a name is also a usable file name.
func ValidName[T string | []byte](name T) bool {
	return len(name) > 0 && len(name) <= 255 && only(name, "_.-") && string(name) != "." && string(name) != ".."
}

// ShellName reports whether a shell can hold a variable of this name.
func ShellName(name string) bool {
	switch name {
	// bash, dash or busybox refuses these, replaces their values, or evaluates them.
	case "UID", "EUID", "PPID", "GROUPS", "SHELLOPTS", "OPTIND", "RANDOM", "SRANDOM", "SECONDS", "LINENO", "HISTCMD",
		"EPOCHSECONDS", "EPOCHREALTIME", "FUNCNAME", "DIRSTACK", "PIPESTATUS", "BASHOPTS", "BASHPID", "_",
		"BASH_VERSINFO", "BASH_SUBSHELL", "BASH_COMMAND", "BASH_SOURCE", "BASH_LINENO", "BASH_ARGC", "BASH_ARGV", "BASH_ALIASES", "BASH_CMDS":
		return false
	}
	return name != "" && only(name, "_") && !inplace.IsDigit(name[0])
}

// bareCharacters need no quotes, besides letters and digits.
const bareCharacters = "_./:@-"

// WriteLine writes an assignment in envo's own form.
func WriteLine(w inplace.Writer, name string, value []byte) {
	w.WriteString(name)
	w.WriteByte('=')
	if len(value) > 0 && only(value, bareCharacters) {
		w.Write(value)
	} else {
		inplace.WriteString(w, value)
	}
	w.WriteByte('\n')
}

// WriteExport writes a POSIX shell command that exports exactly value and runs
// nothing. The name must be a ShellName.
func WriteExport(w inplace.Writer, name string, value []byte) {
	w.WriteString("export " + name + "='")
	for _, c := range value {
		if c == '\'' {
			w.WriteString(`'\''`)
		} else {
			w.WriteByte(c)
		}
	}
	w.WriteString("'\n")
}

// NewEntry returns the Entry of a value whose line is known, and is not parsed.
func NewEntry(name string, value, line []byte) Entry {
	return Entry{Name: name, Value: value, text: line}
}

// written returns what follows "NAME=" in the text of e.
func (e Entry) written() (value []byte, ok bool) {
	return bytes.CutPrefix(bytes.TrimLeft(bytes.TrimSuffix(e.text, []byte("\n")), blanks), []byte(e.Name+"="))
}

// DockerMisreads reports whether `docker --env-file`, which knows no quotes,
// would give a process another value.
func (e Entry) DockerMisreads() bool {
	written, ok := e.written()
	return !ok || !bytes.Equal(bytes.TrimSuffix(written, []byte("\r")), e.Value) || bytes.ContainsAny(e.Value, "\r\n")
}

// ShellMisreads reports whether a shell that sources the file would see
// another value, or run part of it.
func (e Entry) ShellMisreads() bool {
	e.text = bytes.TrimPrefix(bytes.TrimLeft(e.text, blanks), []byte("export "))
	written, ok := e.written()
	if !ok || !ShellName(e.Name) || bytes.ContainsRune(written, '\r') {
		return true
	}
	if after, bare := bytes.CutPrefix(written, e.Value); bare && isComment(after) && only(e.Value, "_./:@-=+,%#") {
		return false
	}
	// The quotes of a value that envo wrote unquoted are part of it.
	if !startsQuoted(written) || bytes.Equal(written, e.Value) {
		return true
	}
	end := closingQuote(written)
	if after := written[end+1:]; len(after) > 0 && !startsBlank(after) {
		return true // to a shell, "#" starts a comment only after a blank
	}
	for i := 1; written[0] == '"' && i < end; i++ {
		switch written[i] {
		case '$', '`':
			return true
		case '\\':
			// These two are the only escapes that JSON and the shell share.
			i++
			if written[i] != '"' && written[i] != '\\' {
				return true
			}
		}
	}
	return false
}
