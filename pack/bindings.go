package pack

import (
	"fmt"
	"slices"
)

// Has reports whether a name is that of a variable or of a provider's key.
func (d *Draft) Has(name string) bool {
	return d.Var(name) != nil || slices.ContainsFunc(d.Credentials, func(c Credential) bool { return c.EnvKey == name })
}

// Bindings returns the hosts of each variable and provider's key that is bound.
func (d *Draft) Bindings() map[string]Hosts {
	bindings := map[string]Hosts{}
	for _, c := range d.Credentials {
		if len(c.Hosts) > 0 {
			bindings[c.EnvKey] = c.Hosts
		}
	}
	for _, v := range d.Vars {
		if v.Bound() {
			bindings[v.Name] = v.Hosts
		}
	}
	return bindings
}

// SetBindings makes bindings the result of Bindings, for the names that the draft has.
// A variable and a provider's key of one name get the same hosts, so that the
// binding outlasts either of them.
func (d *Draft) SetBindings(bindings map[string]Hosts) {
	for i, v := range d.Vars {
		d.Vars[i].Hosts = bindings[v.Name]
	}
	for i, c := range d.Credentials {
		d.Credentials[i].Hosts = bindings[c.EnvKey]
	}
}

// applyBindings gives the variables and providers' keys the hosts that the record names.
func (p *Pack) applyBindings() error {
	bindings := map[string]Hosts{}
	for item, state := range p.record.States {
		if item.Kind != BindingItem {
			continue
		}
		hosts, err := ParseHosts(state)
		if err != nil {
			return fmt.Errorf("%s: the binding of %s: %w", recordFile, item.Name, err)
		}
		bindings[item.Name] = hosts
	}
	(&Draft{Vars: p.Env.Vars, Credentials: p.Credentials}).SetBindings(bindings)
	return nil
}

// withoutPlainBound returns vars without a plain mark on a variable that is bound, or
// is built from one that is.
func withoutPlainBound(vars []Var) []Var {
	vars = slices.Clone(vars)
	for i, v := range vars {
		if (v.Bound() || v.HoldsBound) && v.Mark == MarkedPlain {
			vars[i].Mark = Unmarked
		}
	}
	return vars
}
