package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/envfile"
)

const ownFormat = "envofs-mine-v1"

// Own is the place of the variables that this machine lays over an environment.
//
// Its file is a line with the format, then a SecretBox that is bound to the format
// and the ref. In the box are a line of JSON with the marks, then an env file that
// may have references. The key is the person's, so the environment's may change.
type Own struct{ Ref pack.Ref }

// OwnOf returns the Own of a pack that was read from this source.
func (s Spec) OwnOf(p *pack.Pack) Own { return Own{s.refOf(p.Manifest)} }

func (o Own) path() string {
	return filepath.Join(disk.DataDir(), "mine", o.Ref.Project, o.Ref.Environment+".enc")
}

func (o Own) context() string { return ownFormat + ":" + o.Ref.String() }

// Read returns the variables, which are none if there is no file.
func (o Own) Read(key *crypto.Key) (vars []pack.Var, err error) {
	text, err := disk.ReadRegular(o.path(), 2*pack.MaxSecretsSize, errors.New("it is too large"))
	if disk.IsAbsent(err) {
		return nil, nil
	}
	if err == nil {
		crypto.Discreetly(func() { vars, err = o.open(text, key) })
	}
	if err != nil {
		// Going on with the team's values could send a test to the team's database.
		return nil, message.WithHint(fmt.Errorf("cannot read this machine's own variables for %v: %w", o.Ref, err),
			"use the key that sealed them, or delete %s and set them again with `envofs pack --mine`", message.ForShell(o.path()))
	}
	return vars, nil
}

func (o Own) open(text []byte, key *crypto.Key) (vars []pack.Var, err error) {
	box, known := bytes.CutPrefix(text, []byte(ownFormat+"\n"))
	if !known {
		return nil, errors.New("the file is damaged, or was written by a newer envofs")
	}
	var work crypto.Secret // the box is decrypted where it lies
	defer work.Close()
	plain, err := crypto.OpenOwnBox(&work, key, o.context(), box)
	if err != nil {
		return nil, err
	}
	header, settings, _ := bytes.Cut(plain, []byte("\n"))
	var marks map[string]pack.Mark
	if err := json.Unmarshal(header, &marks); err != nil {
		return nil, err
	}
	for _, s := range envfile.Read(settings).Settings {
		vars = append(vars, pack.Var{Name: s.Name, Value: s.Value, Template: s.Template, Mark: marks[s.Name]})
	}
	return vars, nil
}

// Change replaces the variables with what change makes of them, one process at a time.
func (o Own) Change(key *crypto.Key, change func([]pack.Var) ([]pack.Var, error)) error {
	dir := filepath.Dir(o.path())
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	unlock, err := disk.LockDir(dir, 10*time.Second)
	if err != nil {
		return err
	}
	defer unlock()
	vars, err := o.Read(key)
	if err != nil {
		return err
	}
	vars, err = change(vars)
	switch {
	case err != nil:
		return err
	case len(vars) == 0:
		return os.RemoveAll(o.path())
	}
	var box []byte
	crypto.Discreetly(func() { box = o.seal(vars, key) })
	if len(box) > pack.MaxSecretsSize {
		return fmt.Errorf("sealed, this machine's own variables would be over the limit of %d MiB", pack.MaxSecretsSize>>20)
	}
	return disk.Replace(o.path(), fmt.Appendf(nil, "%s\n%s\n", ownFormat, box), 0o600)
}

func (o Own) seal(vars []pack.Var, key *crypto.Key) []byte {
	marks := map[string]pack.Mark{}
	for _, v := range vars {
		if v.Mark != pack.Unmarked {
			marks[v.Name] = v.Mark
		}
	}
	var plain, value crypto.Secret
	defer plain.Close()
	defer value.Close()
	_ = json.NewEncoder(&plain).Encode(marks) // names and numbers cannot fail
	for _, v := range vars {
		if v.Template != nil {
			envfile.WriteTemplate(&plain, v.Name, v.Template)
			continue
		}
		envfile.WriteSetting(&plain, v.Name, v.Value.AppendTo(&value))
		value.Truncate(0)
	}
	return crypto.SealBox(key, o.context(), plain.Bytes()).Indented()
}

// overlay returns p as this machine uses it.
func (s Spec) overlay(p *pack.Pack, key *crypto.Key) (*pack.Pack, error) {
	own := s.OwnOf(p)
	vars, err := own.Read(key)
	if err != nil {
		return nil, err
	}
	laid, err := p.Overlay(vars, s.Require)
	if err != nil {
		return nil, message.WithHint(fmt.Errorf("this machine's own variables do not fit %v: %w", p.Manifest, err),
			"change one with `envofs pack %s --mine --set NAME`, or drop it with --unset", s.Command())
	}
	return laid, nil
}
