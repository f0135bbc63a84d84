package pack

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/pack/envfile"
)

// A Draft is the content of a pack that is yet to be sealed.
type Draft struct {
	// Build fills in the fields that follow from the rest of the draft:
	// Version, Writer, Runtime, SecretKeys, PlainKeys, Auth and CreatedAt.
	Manifest    Manifest
	Vars        []Var // only Name, Value and Mark count
	Credentials []Credential
	SkillFiles  []File
}

// Build seals the draft. The result has passed the same checks as a pack that
// is read, so whatever Build accepts can be mounted.
func (d Draft) Build(key *crypto.Key) (*Pack, error) {
	for _, f := range d.SkillFiles {
		if err := checkPath(strings.TrimSuffix(f.Path, "/")); err != nil {
			return nil, err
		}
	}
	m := d.manifest()
	manifest, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return nil, err
	}
	files := append(slices.Clone(d.SkillFiles), File{Path: ManifestFile, Content: crypto.Seal(append(manifest, '\n'))})
	addBox := func(name, layer string, plain *crypto.Secret) {
		box := crypto.SealBox(key, m.context(layer), plain.Bytes())
		files = append(files, File{Path: name, Content: crypto.Seal(box.Indented())})
	}

	var text, value, payload crypto.Secret
	defer value.Close()
	defer text.Close()
	defer payload.Close()
	for _, v := range d.Vars {
		value.Truncate(0)
		if err := writeVar(&text, v.Name, v.Value.AppendTo(&value)); err != nil {
			return nil, err
		}
	}
	addBox(secretsFile, "pack", &text)
	if len(d.Credentials) > 0 {
		writeAuth(&payload, d.Credentials)
		addBox(authFile, "auth", &payload)
	}
	return open(files, key)
}

func (d Draft) manifest() Manifest {
	m := d.Manifest
	m.Version, m.Writer, m.Runtime = formatVersion, writerName, m.Harness
	m.Profile, m.Target = cmp.Or(m.Profile, m.Environment), cmp.Or(m.Target, "local")
	m.CreatedAt = time.Now().UTC().Format("2006-01-02T15:04:05.000Z")
	env := Env{Vars: d.Vars}
	m.SecretKeys = env.Names(func(Var) bool { return true })
	m.PlainKeys = env.Names(func(v Var) bool { return v.Mark == MarkedPlain })
	// envo needs these as arrays, never null.
	m.RequiredKeys, m.Skills, m.Auth = append([]string{}, m.RequiredKeys...), append([]Skill{}, m.Skills...), []Auth{}
	for _, c := range d.Credentials {
		m.Auth = append(m.Auth, c.Auth)
	}
	return m
}

func writeVar(text *crypto.Secret, name string, value []byte) error {
	switch {
	case !envfile.ValidName(name):
		return fmt.Errorf(`%q is not a variable name, which is made of letters, digits, "_", "." and "-"`, name)
	case !Deliverable(name, value):
		return fmt.Errorf("no process could receive %s: its value has a NUL or is over %d KiB", name, maxVarSize>>10)
	case !utf8.Valid(value):
		return fmt.Errorf("the value of %s is not UTF-8 text, which the format requires", name)
	}
	envfile.WriteLine(text, name, value)
	return nil
}

// WriteDir writes the pack's files below dir, which must be empty. Making the
// directory durable and putting it in its place is up to the caller.
func (p *Pack) WriteDir(dir string) error {
	return inParallel(len(p.files), func(i int) error {
		f := p.files[i]
		path := dir + "/" + f.Path
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil || f.IsDir() {
			return err
		}
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, f.mode())
		if err != nil {
			return err
		}
		_, err = io.Copy(file, io.LimitReader(f.Content.Reader(), int64(f.Content.Len())))
		return cmp.Or(err, file.Close())
	})
}
