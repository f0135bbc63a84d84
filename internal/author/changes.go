package author

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/internal/secret/shape"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/envfile"
)

// Changes are the differences between a version and the next, named as the
// flags of `envofs pack` are.
type Changes struct {
	// Vars are the values that --from-env and --set gave. The last one wins.
	Vars []pack.Var

	Set, Unset           []string
	Plain, DropPlain     []string
	Bind, DropBind       []string
	Require, DropRequire []string

	Skill, SkillRef, DropSkill []string

	Auth, DropAuth      []string
	Renewable, KeepAuth bool

	Harness string
}

func (c Changes) empty() bool { return reflect.ValueOf(c).IsZero() }

// Check finds the mistakes that need no pack to be seen. It repeats nothing
// that is not a name, since a value may have been typed in its place.
func (c Changes) Check() error {
	_, err := c.wantedCredentials()
	if err := cmp.Or(err, c.checkHarness(), c.checkBindings(),
		checkNames("--set", c.Set), checkNames("--unset", c.Unset),
		checkNames("--plain", c.Plain), checkNames("--drop-plain", c.DropPlain),
		checkNames("--require", c.Require), checkNames("--drop-require", c.DropRequire),
	); err != nil {
		return err
	}
	if slices.Contains(c.SkillRef, "") || slices.Contains(c.Skill, "") {
		return errors.New("--skill and --skill-ref cannot be empty")
	}
	skills, providers := slices.Concat(c.SkillRef, c.DropSkill), slices.Clone(c.DropAuth)
	for _, dir := range c.Skill {
		skills = append(skills, skillName(dir))
	}
	for _, spec := range c.Auth {
		provider, _, _ := strings.Cut(spec, "=")
		providers = append(providers, provider)
	}
	return cmp.Or(
		checkOnce("--set and --unset", slices.Concat(c.Set, c.Unset)),
		checkOnce("--plain and --drop-plain", slices.Concat(c.Plain, c.DropPlain)),
		checkOnce("--require and --drop-require", slices.Concat(c.Require, c.DropRequire)),
		checkOnce("--skill, --skill-ref and --drop-skill", skills),
		checkOnce("--auth and --drop-auth", providers),
	)
}

func checkNames(flag string, names []string) error {
	for _, name := range names {
		if strings.Contains(name, "=") {
			return message.WithHint(errors.New(flag+" takes a name and never a value, which other processes and your shell's history could see"),
				"give `--set NAME` the value through a pipe, the environment or its prompt")
		} else if !envfile.ValidName(name) {
			return errors.New(flag + ` takes one variable's name, made of letters, digits, "_", "." and "-"`)
		}
	}
	return nil
}

// checkOnce sorts names.
func checkOnce(flags string, names []string) error {
	slices.Sort(names)
	for i := 1; i < len(names); i++ {
		if names[i] == names[i-1] {
			return fmt.Errorf("%q is named more than once among %s", names[i], flags)
		}
	}
	return nil
}

func (c Changes) checkHarness() error {
	if _, known := harness.Named(c.Harness); !known && c.Harness != "" {
		return fmt.Errorf("%q is not a known harness: use one of %s", c.Harness, strings.Join(harness.Names(), ", "))
	}
	return nil
}

// overwrites reports whether the changes give an item its whole content, whatever
// it had before.
func (c Changes) overwrites(item pack.Item) bool {
	switch item.Kind {
	case pack.VariableItem:
		return slices.ContainsFunc(c.Vars, func(v pack.Var) bool { return v.Name == item.Name })
	case pack.MarkItem:
		return slices.Contains(c.Plain, item.Name) || slices.Contains(c.DropPlain, item.Name)
	case pack.BindingItem:
		return slices.ContainsFunc(c.Bind, func(binding string) bool { return strings.HasPrefix(binding, item.Name+"=") })
	case pack.SkillItem:
		return slices.ContainsFunc(c.Skill, func(dir string) bool { return skillName(dir) == item.Name })
	case pack.LoginItem:
		return slices.ContainsFunc(c.Auth, func(spec string) bool { return strings.HasPrefix(spec+"=", item.Name+"=") })
	case pack.HarnessItem:
		return c.Harness != ""
	}
	return false
}

// A noter takes a sentence for the author to read.
type noter func(format string, args ...any)

// apply makes every change but those to credentials.
func (c Changes) apply(d *pack.Draft, note noter) error {
	if h, known := harness.Named(c.Harness); known {
		d.Manifest.Harness = h.Name
	}
	if err := c.applyVars(d, note); err != nil {
		return err
	}
	if err := c.applyBindings(d, note); err != nil {
		return err
	}
	if err := c.applyRequired(d); err != nil {
		return err
	}
	return c.applySkills(d, note)
}

// errAbsent is for a name that may be a typing mistake, which would leave in
// the pack what the user means to take out.
func errAbsent(flag, what, name string) error {
	return message.WithHint(fmt.Errorf("%s: the pack has no %s named %q", flag, what, name), "`envofs inspect` lists what it has")
}

func (c Changes) applyVars(d *pack.Draft, note noter) error {
	position := map[string]int{}
	for i, v := range d.Vars {
		position[v.Name] = i
	}
	for _, v := range c.Vars {
		if i, ok := position[v.Name]; ok {
			c.replaceValue(&d.Vars[i], v.Value, note)
		} else {
			position[v.Name], d.Vars = len(d.Vars), append(d.Vars, v)
		}
	}
	for _, edit := range []struct {
		flag   string
		names  []string
		change func(*pack.Var)
	}{
		{"--plain", c.Plain, func(v *pack.Var) { v.Mark = pack.MarkedPlain }},
		{"--drop-plain", c.DropPlain, func(v *pack.Var) { v.Mark = pack.MarkedSecret }},
		{"--unset", c.Unset, func(v *pack.Var) { v.Name = "" }},
	} {
		for _, name := range edit.names {
			i, ok := position[name]
			if !ok {
				return errNoSecret(edit.flag, name, d.Credentials)
			}
			edit.change(&d.Vars[i])
		}
	}
	d.Vars = slices.DeleteFunc(d.Vars, func(v pack.Var) bool { return v.Name == "" })
	return nil
}

// replaceValue keeps v's mark, since configuration stays configuration when it
// changes. But a plain mark does not pass to a value that looks like a credential,
// unless this command repeats it.
func (c Changes) replaceValue(v *pack.Var, value crypto.Sealed, note noter) {
	inheritsMark := v.Mark == pack.MarkedPlain && v.Value.Sum() != value.Sum() && !c.overwrites(pack.Item{Kind: pack.MarkItem, Name: v.Name})
	v.Value = value
	if !inheritsMark {
		return
	}
	text := value.Open()
	defer text.Close()
	if shape.HoldsCredential(text.Bytes()) || shape.LooksLikeToken(text.Bytes()) {
		v.Mark = pack.Unmarked
		note("%s is no longer marked plain, since its new value looks like a secret; `--plain %[1]s` marks it again", v.Name)
		return
	}
	note("%s is still marked plain; if its new value is a secret, pack with `--drop-plain %[1]s`", v.Name)
}

func errNoSecret(flag, name string, credentials []pack.Credential) error {
	for _, c := range credentials {
		if c.EnvKey == name {
			return message.WithHint(fmt.Errorf("%s: %s is the key of the provider %q", flag, name, c.Provider),
				"`--drop-auth %s` takes it out", message.ForShell(c.Provider))
		}
	}
	return errAbsent(flag, "secret", name)
}

func (c Changes) applyRequired(d *pack.Draft) error {
	m := &d.Manifest
	// As after `--require $NAME`. A name is shown to everyone.
	for _, name := range (pack.Env{Vars: d.Vars}).Missing(c.Require) {
		sum := crypto.Seal([]byte(name)).Sum()
		if i := slices.IndexFunc(d.Vars, func(v pack.Var) bool { return !secret.IsPlain(v) && v.Value.Sum() == sum }); i >= 0 {
			return fmt.Errorf("--require takes a name, and was given the value of %s", d.Vars[i].Name)
		}
	}
	for _, name := range c.DropRequire {
		if !slices.Contains(m.RequiredKeys, name) {
			return errAbsent("--drop-require", "required key", name)
		}
		m.RequiredKeys = slices.DeleteFunc(m.RequiredKeys, func(other string) bool { return other == name })
	}
	for _, name := range c.Require {
		if !slices.Contains(m.RequiredKeys, name) {
			m.RequiredKeys = append(m.RequiredKeys, name)
		}
	}
	return nil
}

// skillName is the last element of dir, also when that is "." or a symlink.
func skillName(dir string) string {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	return filepath.Base(dir)
}

func (c Changes) applySkills(d *pack.Draft, note noter) error {
	for _, name := range c.DropSkill {
		if !dropSkill(d, name) {
			return errAbsent("--drop-skill", "skill", name)
		}
	}
	for _, dir := range c.Skill {
		name := skillName(dir)
		skill, err := pack.ReadSkill(dir, name, refuseSecretFiles())
		if err == nil && !pack.HasFile(skill.Files) {
			err = errors.New("it has no files")
		}
		if err != nil {
			return message.WithHint(fmt.Errorf("cannot read the skill in %s: %w", dir, err),
				"--skill takes a directory of files, such as the one that holds a SKILL.md")
		}
		dropSkill(d, name)
		d.Manifest.Skills = append(d.Manifest.Skills, pack.Skill{Name: name, Kind: pack.Bundled})
		d.SkillFiles = append(d.SkillFiles, skill.Files...)
		if len(skill.CopiedModules) > 0 {
			note("in the skill %q these symlinks became copies, which may not find their dependencies: %s; `npm install --install-links` makes a node_modules without them",
				name, message.Some(skill.CopiedModules))
		}
	}
	for _, name := range c.SkillRef {
		dropSkill(d, name)
		d.Manifest.Skills = append(d.Manifest.Skills, pack.Skill{Name: name, Kind: pack.Referenced})
	}
	return nil
}

func dropSkill(d *pack.Draft, name string) (found bool) {
	count := len(d.Manifest.Skills)
	d.Manifest.Skills = slices.DeleteFunc(d.Manifest.Skills, func(s pack.Skill) bool { return s.Name == name })
	return len(d.Manifest.Skills) < count
}
