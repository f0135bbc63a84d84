package pack

import (
	"bytes"
	"slices"
	"unicode"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/pack/envfile"
)

// Env is a pack's environment variables.
type Env struct {
	// File is the env file, byte for byte as envo would write it.
	File crypto.Sealed
	// Vars are the secrets, then the keys of env-kind providers.
	Vars []Var
	// Repeated and BadLines are as in [envfile.File].
	Repeated []string
	BadLines []int
}

// A Var is one variable, with what can be told of its value without showing it.
type Var struct {
	Name  string
	Value crypto.Sealed
	Mark  Mark
	// Hosts are the only places where the value of a bound variable may be sent.
	Hosts Hosts
	// Template is set if Value was built from other variables, and follows them.
	Template envfile.Template
	// HoldsBound is set if Value was built from a bound variable, and HoldsSecret if
	// from one that is marked secret or is a provider's key.
	HoldsBound, HoldsSecret bool
	// Own is set if the value is this machine's, and no part of the version.
	Own bool
	// FromAuth is set if the value comes from auth.enc, not from secrets.enc.
	FromAuth bool
	// Undeliverable is set if no process could receive the value.
	Undeliverable bool
	// These are set if that reader of the env file would get another value.
	ShellMisreads, DockerMisreads bool
}

// Bound reports whether commands get a stand-in in place of the value.
func (v Var) Bound() bool { return len(v.Hosts) > 0 }

// NeverPlain reports whether the variable is a secret whatever its name and value look like.
func (v Var) NeverPlain() bool {
	return v.FromAuth || v.Bound() || v.HoldsBound || v.HoldsSecret && v.Mark != MarkedPlain
}

// maxVarSize is the kernel's limit for one "NAME=value" and its closing NUL.
const maxVarSize = 128 << 10

// Deliverable reports whether a process can receive this variable.
func Deliverable(name string, value []byte) bool {
	return len(name)+len(value)+2 <= maxVarSize && bytes.IndexByte(value, 0) < 0
}

// Names returns the names of the variables that keep accepts.
func (e Env) Names(keep func(Var) bool) []string {
	names := []string{}
	for _, v := range e.Vars {
		if keep(v) {
			names = append(names, v.Name)
		}
	}
	return names
}

// Missing returns those of names that are not variables of e.
func (e Env) Missing(names []string) []string {
	if len(names) == 0 {
		return []string{}
	}
	settled := make(map[string]bool, len(e.Vars))
	for _, v := range e.Vars {
		settled[v.Name] = true
	}
	missing := []string{}
	for _, name := range names {
		if !settled[name] {
			missing = append(missing, name)
			settled[name] = true
		}
	}
	return missing
}

// newEnv builds an Env from the decrypted secrets, to which it appends.
func newEnv(text *crypto.Secret, credentials []Credential) Env {
	file := envfile.Parse(text.Bytes())
	env := Env{Repeated: file.Repeated, BadLines: file.BadLines}
	env.Vars = slices.Grow(env.Vars, len(file.Entries))
	for _, entry := range file.Entries {
		env.Vars = append(env.Vars, newVar(entry))
	}
	file.Close()

	if n := len(text.Bytes()); n > 0 && text.Bytes()[n-1] != '\n' {
		text.WriteByte('\n')
	}
	appended := false
	for _, credential := range credentials {
		if credential.Kind == EnvKind && env.addProviderKey(text, credential) {
			appended = true
		}
	}
	body := text.Bytes()
	if appended {
		body = bytes.TrimPrefix(body, []byte("\n"))
	}
	env.File = crypto.Seal(body)
	return env
}

// addProviderKey adds the credential's line to text as envo does, unless a
// line already starts with its key.
func (e *Env) addProviderKey(text *crypto.Secret, credential Credential) (added bool) {
	prefix := []byte("\n" + credential.EnvKey + "=")
	isKey := func(v Var) bool { return v.Name == credential.EnvKey }
	if bytes.HasPrefix(text.Bytes(), prefix[1:]) || bytes.Contains(text.Bytes(), prefix) {
		if !slices.ContainsFunc(e.Vars, isKey) { // the line is bad, or inside another value
			value := credential.Data.Open()
			defer value.Close()
			v := newVar(envfile.NewEntry(credential.EnvKey, value.Bytes(), nil))
			v.FromAuth = true
			e.Vars = append(e.Vars, v)
		}
		return false
	}
	isSpace := func(r rune) bool { return r == '\uFEFF' || unicode.IsSpace(r) && r != '\u0085' } // as in JavaScript
	kept := len(bytes.TrimRightFunc(text.Bytes(), isSpace))
	text.Truncate(kept)
	text.Write(prefix)
	credential.Data.AppendTo(text)
	text.WriteByte('\n')

	line := text.Bytes()[kept+1:]
	v := newVar(envfile.NewEntry(credential.EnvKey, line[len(prefix)-1:len(line)-1], line))
	v.FromAuth = true
	e.Vars = append(slices.DeleteFunc(e.Vars, isKey), v)
	return true
}

func newVar(entry envfile.Entry) Var {
	v := Var{Name: entry.Name, Value: crypto.Seal(entry.Value)}
	v.describe(entry)
	return v
}

// describe notes what follows from the variable's entry in the env file.
func (v *Var) describe(entry envfile.Entry) {
	v.Undeliverable = !Deliverable(entry.Name, entry.Value)
	v.ShellMisreads, v.DockerMisreads = entry.ShellMisreads(), entry.DockerMisreads()
}
