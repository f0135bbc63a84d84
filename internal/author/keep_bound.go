package author

import (
	"fmt"
	"slices"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/pack"
)

// keepBound stops a new version from giving commands, unasked, a value that was bound
// in a pack that it is made from. A copy of such a value is hidden only while the
// value is bound, so a rotation, a rename or a merge could lay it bare. The variable
// that holds the copy is therefore bound to the same hosts.
//
// dropped are the names of --drop-bind.
func keepBound(d *pack.Draft, from []*pack.Pack, dropped []string, note noter) error {
	var released []string
	for _, p := range from {
		for _, was := range p.Env.Vars {
			switch {
			case !was.Bound(), slices.Contains(dropped, was.Name), slices.Contains(released, was.Name):
			case d.Has(was.Name) && d.Bindings()[was.Name] == nil: // by a rollback, or on the other side of a merge
				released = append(released, was.Name)
			default:
				if err := bindCopies(d, was, note); err != nil {
					return err
				}
			}
		}
	}
	if len(released) > 0 {
		note("no longer bound, so that commands get the value again: %s; `--bind NAME=HOST` binds one anew", message.Some(released))
	}
	return nil
}

// bindCopies binds what would give commands the value of was.
func bindCopies(d *pack.Draft, was pack.Var, note noter) error {
	if slices.ContainsFunc(variablesOf(d), func(v pack.Var) bool { return v.Bound() && v.Value.Sum() == was.Value.Sum() }) {
		return nil
	}
	former := secret.NewVeil(secret.Binding{Var: was})
	defer former.Close()
	var copies []string
	// Literal values go first, since binding one hides it in all that is built from it.
	for _, literal := range []bool{true, false} {
		bindings, present := d.Bindings(), veilOf(variablesOf(d))
		for _, v := range variablesOf(d) {
			if given, _ := present.Over(v.Value); !v.Bound() && literal == (v.Template == nil) && former.Finds(given) {
				bindings[v.Name], copies = was.Hosts, append(copies, v.Name)
			}
		}
		present.Close()
		d.SetBindings(bindings)
	}
	for _, c := range d.Credentials {
		if c.Kind == pack.FileKind && former.Finds(c.Data) {
			return message.WithHint(fmt.Errorf("the login of %s holds a value that %s had while it was bound, and an agent could now read it", c.Provider, was.Name),
				"log in again and add `--auth %s`, or take it out with `--drop-auth %[1]s`", message.ForShell(c.Provider))
		}
	}
	if len(copies) == 0 {
		return nil
	}
	note("now bound to %v, for holding a value that %s had: %s; `--drop-bind NAME` gives one to commands, and writing ${%[2]s} in it makes it follow %[2]s",
		was.Hosts, was.Name, message.Some(copies))
	return d.Resolve()
}

// variablesOf returns a draft's variables, with its providers' keys.
func variablesOf(d *pack.Draft) []pack.Var {
	vars := slices.Clone(d.Vars)
	for _, c := range d.Credentials {
		if c.Kind == pack.EnvKind && d.Var(c.EnvKey) == nil {
			vars = append(vars, pack.Var{Name: c.EnvKey, Value: c.Data, Hosts: c.Hosts})
		}
	}
	return vars
}

// veilOf returns a Veil that takes out the values of the bound variables among vars.
func veilOf(vars []pack.Var) *secret.Veil {
	var bindings []secret.Binding
	for _, v := range vars {
		if v.Bound() {
			bindings = append(bindings, secret.Binding{Var: v})
		}
	}
	return secret.NewVeil(bindings...)
}

// packsOf leaves out a doubted version, whose bindings may name a removed writer's hosts.
func packsOf(bases []*Base) (packs []*pack.Pack) {
	for _, b := range bases {
		if !b.doubted {
			packs = append(packs, b.pack)
		}
	}
	return packs
}
