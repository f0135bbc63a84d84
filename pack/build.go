package pack

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/pack/envfile"
)

// A Draft is the content of a pack that is yet to be sealed. The first version of
// a history starts from an empty one, and later ones from Pack.Next.
type Draft struct {
	// Build fills in the fields that follow from the rest of the draft:
	// Version, Writer, Runtime, SecretKeys, PlainKeys, Auth and CreatedAt.
	Manifest    Manifest
	Vars        []Var // only Name, Value, Template, Mark and Hosts count
	Credentials []Credential
	Context     crypto.Sealed // the team's instructions for agents
	// SkillFiles are the files of new skills. They replace all the files that an
	// inherited skill of the same name has.
	SkillFiles      []File
	Author, Message string
	// Asked, if set, tells the items whose change is the author's own choice. A change
	// that only follows from what the draft inherited still rests on that.
	Asked func(Item) bool
	// CopiedFrom is another version of the same environment that the changes may come from.
	CopiedFrom *Pack

	trees map[string]*Tree // the inherited skills
	past  past
}

// Build seals the draft. The result has passed the same checks as a pack that
// is read, so whatever Build accepts can be mounted.
func (d Draft) Build(key *crypto.Key) (*Pack, error) {
	for _, f := range d.SkillFiles {
		if err := checkPath(strings.TrimSuffix(f.Path, "/")); err != nil {
			return nil, err
		}
	}
	files := slices.Clone(d.SkillFiles)
	err := sortFiles(files)
	if err != nil {
		return nil, err
	}
	if err := d.Resolve(); err != nil {
		return nil, err
	}
	d.Vars = withoutPlainBound(d.Vars)
	m := d.manifest()
	d.trees, files, err = gatherSkills(m, files, d.trees)
	if err != nil {
		return nil, err
	}
	manifest, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return nil, err
	}
	files = append(files, File{Path: ManifestFile, Content: crypto.Seal(append(manifest, '\n'))})
	addBox := func(name, layer string, plain []byte) {
		box := crypto.SealBox(key, m.context(layer), plain)
		files = append(files, File{Path: name, Content: crypto.Seal(box.Indented())})
	}

	var text, value, payload crypto.Secret
	defer value.Close()
	defer text.Close()
	defer payload.Close()
	if slices.ContainsFunc(d.Vars, func(v Var) bool { return v.Mark == MarkedSecret }) || len(d.Bindings()) > 0 {
		text.WriteString(recordNotice)
	}
	for _, v := range d.Vars {
		value.Truncate(0)
		if err := writeVar(&text, v.Name, v.Value.AppendTo(&value)); err != nil {
			return nil, err
		}
	}
	addBox(secretsFile, "pack", text.Bytes())
	if len(d.Credentials) > 0 {
		writeAuth(&payload, d.Credentials)
		addBox(authFile, "auth", payload.Bytes())
	}
	if err := d.addExtensions(addBox); err != nil {
		return nil, err
	}
	addBox(recordFile, "version", d.recordText(m, boxDigests(files)))
	return open(files, d.trees, key, authenticated)
}

func (d Draft) recordText(m Manifest, boxes map[string]Digest) []byte {
	states := d.states()
	changes := map[Item]lastChange{}
	maps.Copy(changes, d.past.changes)
	d.past.changes = changes // the caller's draft stays as it was
	d.claim(states)
	d.noteChanges(states, ID{})
	groups := map[ID][]Item{}
	for _, item := range sortedItems(changes, nil) {
		groups[changes[item].by] = append(groups[changes[item].by], item)
	}
	maps.DeleteFunc(states, func(item Item, _ string) bool { return item.inBox() })
	r := record{
		Format: recordFormat,
		Version: Version{
			Number: m.PackVersion, CreatedAt: m.CreatedAt,
			Ancestors: d.past.ancestors, Unrecorded: d.past.unrecorded, Unvouched: d.past.unvouched,
		},
		Parents: d.past.parents, Author: d.Author, Message: d.Message, Boxes: boxes, States: states, Bases: d.past.recordedBases(),
	}
	r.Changes, _ = json.Marshal(groups) // neither has a type that can fail
	text, _ := json.Marshal(r)
	return text
}

func (d Draft) manifest() Manifest {
	m := d.Manifest
	m.Version, m.Writer = formatVersion, writerName
	m.Runtime = m.Harness
	m.Profile = cmp.Or(m.Profile, m.Environment)
	m.Target = cmp.Or(m.Target, "local")
	m.IgnoredPlainKeys = nil
	m.Lineage = m.Lineage[:min(len(m.Lineage), maxLineage)]
	m.CreatedAt = time.Now().UTC().Format("2006-01-02T15:04:05.000Z")
	env := Env{Vars: d.Vars}
	m.SecretKeys = env.Names(func(Var) bool { return true })
	m.PlainKeys = env.Names(func(v Var) bool { return v.Mark == MarkedPlain })
	// envo needs these as arrays, never null.
	m.RequiredKeys = append([]string{}, m.RequiredKeys...)
	m.Skills = append([]Skill{}, m.Skills...)
	m.Auth = []Auth{}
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
