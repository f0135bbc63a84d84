package author

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/mask"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/envfile"
)

// bindings returns the hosts that --bind gives each name.
func (c Changes) bindings() (map[string]pack.Hosts, error) {
	bindings := map[string]pack.Hosts{}
	for _, binding := range c.Bind {
		name, text, found := strings.Cut(binding, "=")
		if !found || !envfile.ValidName(name) {
			return nil, errors.New("--bind takes NAME=HOST, as in GITHUB_TOKEN=api.github.com")
		}
		hosts, err := pack.ParseHosts(text)
		if err != nil {
			return nil, fmt.Errorf("--bind %s: %w", name, err)
		}
		bindings[name] = bindings[name].With(hosts...)
	}
	return bindings, nil
}

func (c Changes) checkBindings() error {
	bindings, err := c.bindings()
	if err != nil {
		return err
	}
	if err := checkNames("--drop-bind", c.DropBind); err != nil {
		return err
	}
	return checkOnce("--bind and --drop-bind", slices.AppendSeq(slices.Clone(c.DropBind), maps.Keys(bindings)))
}

// applyBindings gives each name of --bind those hosts, in place of any that it had.
// bindings are those that the draft had, also for a provider that was captured anew.
func (c Changes) applyBindings(d *pack.Draft, bindings map[string]pack.Hosts, note noter) error {
	for _, name := range c.DropBind {
		if bindings[name] == nil {
			return errAbsent("--drop-bind", "bound secret", name)
		}
		delete(bindings, name)
	}
	wanted, err := c.bindings()
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if !d.Has(name) {
			return errAbsent("--bind", "secret", name)
		}
		if lost := slices.DeleteFunc(slices.Clone(bindings[name]), func(h pack.Host) bool { return slices.Contains(wanted[name], h) }); len(lost) > 0 {
			note("%s is no longer sent to %v; to keep a host, name it again with `--bind %[1]s=HOST`", name, lost)
		}
		bindings[name] = wanted[name]
	}
	d.SetBindings(bindings)
	if err := d.Resolve(); err != nil {
		return err
	}
	return c.reviewBindings(d, note)
}

// reviewBindings looks at a resolved draft for ways in which a bound value could
// still reach a command.
func (c Changes) reviewBindings(d *pack.Draft, note noter) error {
	for _, name := range c.Plain {
		switch v := d.Var(name); {
		case v == nil:
		case v.Bound():
			return message.WithHint(fmt.Errorf("--plain: %s is bound to %v, so no command may get its value", name, v.Hosts),
				"`--drop-bind %s --plain %[1]s` makes it plain", name)
		case v.HoldsBound:
			return message.WithHint(fmt.Errorf("--plain: %s is built from a bound secret", name), "give it a value of its own with `--set %s`", name)
		}
	}
	if err := refuseShort(variablesOf(d)); err != nil {
		return err
	}
	veil := veilOf(variablesOf(d))
	defer veil.Close()
	bindings, err := c.bindings()
	for _, name := range slices.Sorted(maps.Keys(bindings)) {
		if v := d.Var(name); v != nil && isURL(v.Value) {
			note("%s is a URL, and commands get a stand-in for all of it, which they cannot connect to; only a key that is sent over HTTPS can be bound", name)
		}
		exposed := slices.DeleteFunc(pack.Env{Vars: d.Vars}.Sources(name), func(source string) bool {
			v := d.Var(source)
			return v == nil || v.Bound() || v.Template != nil || secret.IsPlain(*v) || veil.Finds(v.Value)
		})
		if len(exposed) > 0 {
			note("commands still get %s, from which %s is built; `--bind NAME=HOST` binds that too", message.Some(exposed), name)
		}
	}
	return err
}

// refuseShort refuses a bound value that the broker could not tell from chance in a
// response, and so would let through. An empty one is a placeholder.
func refuseShort(vars []pack.Var) error {
	for _, v := range vars {
		if size := v.Value.Len(); v.Bound() && 0 < size && size < mask.MinLength {
			return message.WithHint(fmt.Errorf("%s cannot be bound with a value of under %d bytes, which a host could echo unnoticed", v.Name, mask.MinLength),
				"give it a longer value with `--set %s`, or leave it unbound", v.Name)
		}
	}
	return nil
}

func isURL(value crypto.Sealed) bool {
	text := value.Open()
	defer text.Close()
	return bytes.Contains(text.Bytes(), []byte("://"))
}

// holdsStandIn reports whether a value came from inside a run or a view, where it
// stands in for a bound secret.
func holdsStandIn(value crypto.Sealed, scratch *crypto.Secret) bool {
	defer scratch.Truncate(0)
	return secret.Item{Value: value.AppendTo(scratch)}.HoldsStandIn()
}

// refuseStandIns keeps a stand-in from replacing the value that it stands for.
func (c Changes) refuseStandIns(d *pack.Draft) error {
	var scratch crypto.Secret
	defer scratch.Close()
	var names []string
	for _, v := range c.Vars {
		if v.Template == nil && holdsStandIn(v.Value, &scratch) {
			names = append(names, v.Name)
		}
	}
	for _, credential := range d.Credentials {
		if credential.Kind == pack.EnvKind && !slices.Contains(names, credential.EnvKey) && holdsStandIn(credential.Data, &scratch) {
			names = append(names, credential.EnvKey)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return message.WithHint(fmt.Errorf("what was given for %s holds the stand-in of a bound secret, and not its value", message.Some(names)),
		"leave that out, or give the real value from outside `envofs run` and the mount")
}
