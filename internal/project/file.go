package project

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/internal/secret/shape"
	"github.com/envofs/envofs/pack/envfile"
	"github.com/envofs/envofs/pack/members"
)

// FileName is the name of the project file.
const FileName = "envofs.toml"

const maxFileSize = 64 << 10

// Settings are the content of a project file.
type Settings struct {
	// Source is PROJECT/ENV, or a path from the file's directory.
	Source   string   `toml:"source"`
	Registry string   `toml:"registry,omitempty"`
	Harness  []string `toml:"harness,omitempty"`
	Require  []string `toml:"require,omitempty"`
	Trust    string   `toml:"trust,omitempty"`
}

// forms shows each key as it should be written.
var forms = map[string]string{
	"source":   `source = "acme/dev"`,
	"registry": `registry = "https://packs.example.com"`,
	"harness":  `harness = ["claude-code", "codex"]`,
	"require":  `require = ["STRIPE_KEY"]`,
	"trust":    `trust = "…"`,
}

// parse reads a project file. No error quotes the file, where someone may have put a value.
func parse(raw []byte) (Settings, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return Settings{}, err
	}
	var s Settings
	if err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&s); err != nil {
		return Settings{}, explain(err, text)
	}
	err = s.tidy()
	return s, err
}

// explain rewords an error of the decoder, which speaks of Go's types.
func explain(err error, text []byte) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		key := strings.Join(unknown.Errors[0].Key(), ".")
		return message.WithHint(fmt.Errorf("line %d: %q is no setting", line, shape.Shorten(key)),
			"the settings are source, registry, harness, require and trust; a variable goes into the pack, with `envofs pack --set NAME`")
	}
	malformed, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return errors.New("it is not TOML")
	}
	line, column := malformed.Position()
	written := bytes.Split(text, []byte("\n"))[line-1]
	key, _, _ := bytes.Cut(written, []byte("="))
	form, known := forms[string(bytes.Trim(key, " \t\r[]"))]
	switch {
	case strings.Contains(err.Error(), "already"):
		return fmt.Errorf("line %d: a setting is there for the second time", line)
	case bytes.ContainsAny(written, "\u00a0“”‘’"):
		return message.WithHint(fmt.Errorf("line %d has a no-break space or a curly quote, as from a web page", line), "type the line again")
	case known:
		return message.WithHint(fmt.Errorf("line %d: the value has the wrong type or form", line), "write it as in: %s", form)
	}
	return message.WithHint(fmt.Errorf("line %d, column %d: it is not TOML", line, column), "a line looks like this: %s", forms["source"])
}

// tidy checks the settings, and gives each harness its usual name.
func (s *Settings) tidy() error {
	if slices.ContainsFunc(slices.Concat([]string{s.Source, s.Registry}, s.Harness, s.Require), shape.MisplacedInArgument) {
		return message.WithHint(errors.New("a setting looks like a secret value, and this file is for names"),
			"take it out, and rotate it if the file was committed")
	}
	if s.Source == "" {
		return message.WithHint(errors.New("it names no source"), "add a line such as: %s", forms["source"])
	}
	if s.Registry != "" {
		if err := registry.CheckURL(s.Registry); err != nil {
			return message.WithHint(err, "write it as in: %s", forms["registry"])
		}
	}
	if _, err := members.ParseID(s.Trust); err != nil && s.Trust != "" {
		return message.WithHint(fmt.Errorf("the trust line is malformed: %w", err), "`envofs members list` shows it to a member")
	}
	for i, name := range s.Harness {
		h, known := harness.Named(name)
		if !known {
			return message.WithHint(fmt.Errorf("the harness %q is unknown", shape.Shorten(name)), "the known ones are %s", strings.Join(harness.Names(), ", "))
		}
		s.Harness[i] = h.Name
	}
	if slices.ContainsFunc(s.Require, func(name string) bool { return !envfile.ValidName(name) }) {
		return message.WithHint(errors.New("require has an entry that is not the name of a variable"), "write it as in: %s", forms["require"])
	}
	return nil
}

const heading = "# Which environment this project uses. Commit this file: it holds no value.\n"

func (s Settings) text() []byte {
	text, _ := toml.Marshal(s) // strings cannot fail
	return append([]byte(heading), text...)
}

// Rows lists the settings that are set, for a person who is to approve them.
func (s Settings) Rows() (rows [][2]string) {
	for _, row := range [][2]string{
		{"source", s.Source}, {"registry", s.Registry}, {"harness", strings.Join(s.Harness, ", ")},
		{"require", strings.Join(s.Require, ", ")}, {"trust", s.Trust},
	} {
		if row[1] != "" {
			rows = append(rows, row)
		}
	}
	return rows
}
