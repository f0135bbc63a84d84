package author

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"unicode/utf8"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/inplace"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/envfile"
)

// An Opener opens the pack that a command was given.
type Opener func() (*pack.Pack, error)

// forPerson opens the pack for a command that shows its values, unless an agent is asking.
func (open Opener) forPerson(command string) (*pack.Pack, error) {
	if err := agent.Refuse(command); err != nil {
		return nil, err
	}
	return open()
}

// Get writes exactly the value of one variable.
func Get(open Opener, name string, out io.Writer) error {
	p, err := open.forPerson("get")
	if err != nil {
		return err
	}
	i := slices.IndexFunc(p.Env.Vars, named(name))
	if i < 0 {
		return errNoSuchName("get", "variable", name, p)
	}
	value := p.Env.Vars[i].Value.Open()
	defer value.Close()
	_, err = out.Write(value.Bytes())
	return err
}

// A TextFormat is a way to write all variables.
type TextFormat struct {
	start, between, end string
	write               func(text *crypto.Secret, name string, value []byte)
	canHold             func(name string, value []byte) bool
}

// TextFormatNamed returns the format "dotenv", "json" or "shell".
func TextFormatNamed(name string) (format TextFormat, known bool) {
	switch name {
	case "dotenv":
		return TextFormat{write: envfile.WriteSetting, canHold: func(string, []byte) bool { return true }}, true
	case "json":
		return TextFormat{start: "{", between: ",", end: "\n}\n", write: writeMember, canHold: func(_ string, value []byte) bool { return utf8.Valid(value) }}, true
	case "shell":
		return TextFormat{
			write:   func(text *crypto.Secret, name string, value []byte) { envfile.WriteExport(text, name, value) },
			canHold: func(name string, value []byte) bool { return envfile.ShellName(name) && pack.Deliverable(name, value) },
		}, true
	}
	return TextFormat{}, false
}

func writeMember(text *crypto.Secret, name string, value []byte) {
	text.WriteString("\n  \"" + name + `": `) // a name has nothing to escape
	inplace.WriteString(text, value)
}

// ExportText writes every variable with its value, to stdout or, if path is set, to
// a new file that only its owner can read.
func ExportText(open Opener, format TextFormat, path string, say func(string, ...any)) error {
	p, err := open.forPerson("export")
	if err != nil {
		return err
	}
	text, unfit := format.text(p.Env.Vars)
	defer text.Close()
	if len(unfit) > 0 {
		say("this format cannot hold %s; `--format dotenv` holds every variable", message.Some(unfit))
	}
	if own := p.Env.Names(func(v pack.Var) bool { return v.Own }); len(own) > 0 {
		say("these have this machine's own value, from `envofs pack --mine`: %s", message.Some(own))
	}
	if lines := p.Env.BadLines; len(lines) > 0 {
		say("the env file of %v has no assignment on %s, and that text is left out", p.Manifest, lineList(lines))
	}
	write := func(w io.Writer) error {
		_, err := w.Write(text.Bytes())
		return err
	}
	if path == "" {
		return write(os.Stdout)
	}
	err = disk.Create(path, 0o600, write)
	if errors.Is(err, fs.ErrExist) {
		return message.WithHint(fmt.Errorf("%s is there already", path), "give --output a new name")
	}
	return err
}

func (f TextFormat) text(vars []pack.Var) (text *crypto.Secret, unfit []string) {
	var scratch crypto.Secret
	defer scratch.Close()
	text = new(crypto.Secret)
	text.WriteString(f.start)
	between := ""
	for _, v := range vars {
		scratch.Truncate(0)
		value := v.Value.AppendTo(&scratch)
		if !f.canHold(v.Name, value) {
			unfit = append(unfit, v.Name)
			continue
		}
		text.WriteString(between)
		f.write(text, v.Name, value)
		between = f.between
	}
	text.WriteString(f.end)
	return text, unfit
}
