package author

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/secret"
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

	Harness []string

	Context     crypto.Sealed
	DropContext bool

	From *Copy

	// shown has the Definition of each variable as an editor showed it. It is set if
	// Vars and Unset must not undo what has changed since.
	shown map[string]string
}

func (c Changes) empty() bool { return reflect.ValueOf(c).IsZero() }

// Check finds the mistakes that need no pack to be seen. It repeats nothing
// that is not a name, since a value may have been typed in its place.
func (c Changes) Check() error {
	_, errAuth := c.wantedCredentials()
	_, errHarness := c.harnesses()
	if err := cmp.Or(errAuth, errHarness, c.checkBindings(), c.checkSkillNames(),
		checkNames("--set", c.Set), checkNames("--unset", c.Unset),
		checkNames("--plain", c.Plain), checkNames("--drop-plain", c.DropPlain),
		checkNames("--require", c.Require), checkNames("--drop-require", c.DropRequire),
	); err != nil {
		return err
	}
	providers := slices.Clone(c.DropAuth)
	for _, spec := range c.Auth {
		provider, _, _ := strings.Cut(spec, "=")
		providers = append(providers, provider)
	}
	return cmp.Or(
		checkOnce("--set and --unset", slices.Concat(c.Set, c.Unset)),
		checkOnce("--plain and --drop-plain", slices.Concat(c.Plain, c.DropPlain)),
		checkOnce("--require and --drop-require", slices.Concat(c.Require, c.DropRequire)),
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

// harnesses returns the usual name of each harness, once.
func (c Changes) harnesses() (names []string, err error) {
	for _, name := range c.Harness {
		h, known := harness.Named(strings.TrimSpace(name))
		if !known {
			return nil, fmt.Errorf("%q is not a known harness: use one of %s", name, strings.Join(harness.Names(), ", "))
		}
		if !slices.Contains(names, h.Name) {
			names = append(names, h.Name)
		}
	}
	return names, nil
}

// overwrites reports whether the changes give an item its whole content, whatever
// it had before.
func (c Changes) overwrites(item pack.Item) bool {
	switch item.Kind {
	case pack.VariableItem:
		return c.shown == nil && slices.ContainsFunc(c.Vars, named(item.Name))
	case pack.MarkItem:
		return slices.Contains(c.Plain, item.Name) || slices.Contains(c.DropPlain, item.Name)
	case pack.BindingItem:
		return slices.ContainsFunc(c.Bind, func(binding string) bool { return strings.HasPrefix(binding, item.Name+"=") })
	case pack.SkillItem:
		return slices.ContainsFunc(c.Skill, func(dir string) bool { return skillName(dir) == item.Name })
	case pack.LoginItem:
		return slices.ContainsFunc(c.Auth, func(spec string) bool { return strings.HasPrefix(spec+"=", item.Name+"=") })
	case pack.HarnessItem:
		return len(c.Harness) > 0
	case pack.ContextItem:
		return c.Context.Len() > 0
	}
	return false
}

// asked returns a test for the items whose change is the author's choice. Others may change
// because of what the pack has: a login is captured again, or the copy of a bound value is bound.
func (c Changes) asked() func(pack.Item) bool {
	vars := map[string]bool{}
	for _, v := range c.Vars {
		vars[v.Name] = true
	}
	for _, name := range c.Unset {
		vars[name] = true
	}
	if c.From != nil {
		for _, v := range c.From.vars() {
			vars[v.Name] = true
		}
	}
	return func(item pack.Item) bool {
		switch item.Kind {
		case pack.VariableItem:
			return vars[item.Name]
		case pack.MarkItem:
			return vars[item.Name] || c.overwrites(item)
		case pack.BindingItem:
			return slices.Contains(c.Unset, item.Name) || slices.Contains(c.DropBind, item.Name) || c.overwrites(item)
		case pack.LoginItem:
			return slices.Contains(c.DropAuth, item.Name) || c.overwrites(item)
		}
		return true // the rest never changes by itself
	}
}

// apply makes every change but those to credentials and bindings.
func (c Changes) apply(d *pack.Draft, note noter) error {
	if err := c.checkNothingUndone(d); err != nil {
		return err
	}
	before := slices.Clone(d.Vars)
	if err := c.applyCopy(d, note); err != nil {
		return err
	}
	if names, _ := c.harnesses(); len(names) > 0 { // Check has refused an unknown one
		d.Manifest.SetHarnesses(names)
	}
	if err := c.applyVars(d); err != nil {
		return err
	}
	if err := c.resolve(d, note); err != nil {
		return err
	}
	c.reviewChangedVars(before, d, note)
	if err := c.applyRequired(d); err != nil {
		return err
	}
	if err := c.applyContext(d); err != nil {
		return err
	}
	return c.applySkills(d, note)
}

func (c Changes) applyContext(d *pack.Draft) error {
	if c.DropContext && d.Context.Len() == 0 {
		return errors.New("--drop-context: the pack has no context")
	}
	if c.DropContext || c.Context.Len() > 0 {
		d.Context = c.Context
	}
	return nil
}

// errAbsent is for a name that may be a typing mistake, which would leave in
// the pack what the user means to take out.
func errAbsent(flag, what, name string) error {
	return message.WithHint(fmt.Errorf("%s: the pack has no %s named %q", flag, what, name), "`envofs inspect` lists what it has")
}

// refuseValueForName notices a mistake such as `--require $NAME`. A name is shown to everyone.
func refuseValueForName(taker, name string, vars []pack.Var) error {
	sum := crypto.Seal([]byte(name)).Sum()
	if i := slices.IndexFunc(vars, func(v pack.Var) bool { return v.Value.Sum() == sum && !secret.IsPlain(v) }); i >= 0 {
		return fmt.Errorf("%s takes a name, and was given the value of %s", taker, vars[i].Name)
	}
	return nil
}

// errNoSuchName is for a name that a pack lacks.
func errNoSuchName(taker, what, name string, p *pack.Pack) error {
	if err := refuseValueForName(taker, name, p.Env.Vars); err != nil {
		return err
	}
	return message.WithHint(fmt.Errorf("%v has no %s named %q", p.Manifest, what, name), "`envofs inspect` lists what it has")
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
	for _, name := range (pack.Env{Vars: d.Vars}).Missing(c.Require) {
		if err := refuseValueForName("--require", name, d.Vars); err != nil {
			return err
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
