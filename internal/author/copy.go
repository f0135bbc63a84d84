package author

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

// A Copy is what --from takes from another environment.
type Copy struct {
	Pack *pack.Pack
	// Only names the variables and skills to take. Without it they all are, along with
	// the requirements and the context.
	Only []string
	// FirstSight and vouched are as in a source.Offer.
	FirstSight, vouched bool
}

// OpenCopy opens a source as everyone has it, without this machine's own variables.
// It refuses a version that a reader would, which may hold a rotated secret.
func OpenCopy(ctx context.Context, spec source.Spec, key *crypto.Key, only []string) (*Copy, error) {
	offer, err := source.OpenToCopy(ctx, spec, key)
	switch {
	case errors.Is(err, source.ErrUntrusted) && strings.Contains(message.HintOf(err), "--trust"):
		return nil, orElse(err, "on `pack`, --trust is for the environment that you make, and --from takes its line only from an envofs.toml that names that source")
	case err != nil:
		return nil, err
	case offer.Behind != nil:
		return nil, fmt.Errorf("cannot copy from %v: %w", spec, offer.Behind)
	case offer.Stale != nil:
		return nil, message.WithHint(fmt.Errorf("cannot copy from %v: %w", spec, offer.Stale.Cause), "try again when the registry answers")
	}
	return &Copy{Pack: offer.Pack, Only: only, FirstSight: offer.FirstSight, vouched: offer.Vouched}, nil
}

// isOf reports whether there is a copy, and it is of this environment.
func (c *Copy) isOf(ref pack.Ref) bool { return c != nil && c.Pack.Manifest.Ref() == ref }

func (c Copy) base() *Base {
	b := newBase(fromSource, c.Pack)
	b.vouched = c.vouched
	return b
}

func (c Copy) takes(name string) bool { return c.Only == nil || slices.Contains(c.Only, name) }

func (c Copy) vars() []pack.Var {
	return slices.DeleteFunc(slices.Clone(c.Pack.Env.Vars), func(v pack.Var) bool { return !c.takes(v.Name) })
}

func (c Copy) skills() []pack.Skill {
	return slices.DeleteFunc(slices.Clone(c.Pack.Manifest.Skills), func(s pack.Skill) bool { return !c.takes(s.Name) })
}

func (c Copy) check() error {
	for _, name := range c.Pack.Env.Missing(c.Only) {
		if !slices.ContainsFunc(c.skills(), func(s pack.Skill) bool { return s.Name == name }) {
			return errNoSuchName("--only", "variable or skill", name, c.Pack)
		}
	}
	if lines := c.Pack.Env.BadLines; len(lines) > 0 {
		return message.WithHint(fmt.Errorf("the env file of %v has no assignment on %s, so a value may be cut short", c.Pack.Manifest, lineList(lines)),
			"mend the file where that version was made")
	}
	return nil
}

// applyCopy comes before the other changes, which may change what it has brought.
func (c Changes) applyCopy(d *pack.Draft, note noter) error {
	if c.From == nil {
		return nil
	}
	if err := c.From.check(); err != nil {
		return err
	}
	if err := c.copyVars(d, note); err != nil {
		return err
	}
	if err := c.copySkills(d); err != nil {
		return err
	}
	from := c.From.Pack
	for _, name := range from.Manifest.RequiredKeys {
		if c.From.takes(name) && !slices.Contains(d.Manifest.RequiredKeys, name) {
			d.Manifest.RequiredKeys = append(d.Manifest.RequiredKeys, name)
		}
	}
	if c.From.Only != nil {
		return nil
	}
	if from.Context.Len() > 0 {
		d.Context = from.Context
	}
	if isFirst := d.Manifest.Project == ""; isFirst && from.Manifest.Harness != "" {
		d.Manifest.SetHarnesses(from.Manifest.AllHarnesses())
	}
	for _, credential := range from.Credentials {
		if credential.Kind == pack.FileKind {
			note("the login of %s is not copied; `--auth %s` captures one", credential.Provider, message.ForShell(credential.Provider))
		}
	}
	return nil
}

// copyVars never weakens the protection that a variable has on either side.
func (c Changes) copyVars(d *pack.Draft, note noter) error {
	from, copied := c.From.Pack, c.From.vars()
	bindings := d.Bindings()
	after := pack.Env{Vars: slices.Concat(d.Vars, copied, c.Vars)}
	for _, v := range copied {
		if v.Template != nil {
			used := slices.DeleteFunc(v.Template.Names(), func(name string) bool { return !slices.ContainsFunc(from.Env.Vars, named(name)) })
			switch absent := after.Missing(used); {
			case len(absent) > 0 && v.HoldsBound:
				return message.WithHint(fmt.Errorf("%s is built from a bound secret, and its value alone would give that away", v.Name),
					"add %s to --only", strings.Join(absent, ","))
			case len(absent) > 0:
				v.Template = nil
				note("%s is copied as a value and follows nothing, since the pack lacks %s", v.Name, message.Some(absent))
			case slices.ContainsFunc(used, func(name string) bool { return !c.From.takes(name) }):
				note("%s is built from this pack's own %s, so its value may differ from that in %v", v.Name, message.Some(slices.DeleteFunc(used, c.From.takes)), from.Manifest.Ref())
			}
		}
		own := d.Var(v.Name)
		if own == nil {
			d.Vars = append(d.Vars, pack.Var{Name: v.Name})
			own = &d.Vars[len(d.Vars)-1]
		}
		own.Value, own.Template = v.Value, v.Template
		if v.FromAuth || v.Template == nil && v.HoldsSecret && v.Mark == pack.Unmarked {
			v.Mark = pack.MarkedSecret
		}
		if v.Mark != pack.Unmarked && own.Mark != pack.MarkedSecret {
			own.Mark = v.Mark
		}
		if bindings[v.Name] == nil {
			own.Hosts = v.Hosts
		} else if err := c.checkHostsOfCopy(v, bindings[v.Name]); err != nil {
			return err
		}
	}
	return nil
}

// checkHostsOfCopy keeps a bound value from going to the other hosts that its name has here.
func (c Changes) checkHostsOfCopy(v pack.Var, here pack.Hosts) error {
	chosen, err := c.bindings()
	isNew := func(h pack.Host) bool { return !slices.Contains(v.Hosts, h) }
	if err != nil || !v.Bound() || chosen[v.Name] != nil || slices.Contains(c.DropBind, v.Name) || !slices.ContainsFunc(here, isNew) {
		return err
	}
	return message.WithHint(fmt.Errorf("%s is bound to %v in %v, and to %v here", v.Name, v.Hosts, c.From.Pack.Manifest.Ref(), here),
		"say where the copied value may go with `--bind %s=HOST`", v.Name)
}

func named(name string) func(pack.Var) bool {
	return func(v pack.Var) bool { return v.Name == name }
}

func (c Changes) copySkills(d *pack.Draft) error {
	for _, skill := range c.From.skills() {
		dropSkill(d, skill.Name)
		d.Manifest.Skills = append(d.Manifest.Skills, skill)
		if skill.Kind != pack.Bundled {
			continue
		}
		files, err := c.From.Pack.Skill(skill.Name).Load()
		if err != nil {
			return fmt.Errorf("cannot copy the skill %q: %w", skill.Name, err)
		}
		d.SkillFiles = append(d.SkillFiles, files...)
	}
	return nil
}
