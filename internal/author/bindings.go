package author

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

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

// applyBindings gives each variable of --bind those hosts, in place of any that it had.
func (c Changes) applyBindings(d *pack.Draft, note noter) error {
	for _, name := range c.DropBind {
		v := d.Var(name)
		if v == nil || !v.Bound() {
			return errAbsent("--drop-bind", "bound secret", name)
		}
		v.Hosts = nil
	}
	bindings, err := c.bindings()
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(bindings)) {
		v, hosts := d.Var(name), bindings[name]
		if v == nil {
			return errCannotBind(name, d.Credentials)
		}
		if lost := slices.DeleteFunc(slices.Clone(v.Hosts), func(h pack.Host) bool { return slices.Contains(hosts, h) }); len(lost) > 0 {
			note("%s is no longer sent to %v; to keep a host, name it again with `--bind %[1]s=HOST`", name, lost)
		}
		v.Hosts = hosts
	}
	return nil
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
	bindings, err := c.bindings()
	for _, name := range slices.Sorted(maps.Keys(bindings)) {
		exposed := slices.DeleteFunc(pack.Env{Vars: d.Vars}.Sources(name), func(source string) bool {
			v := d.Var(source)
			return v == nil || v.Bound() || v.Template != nil || secret.IsPlain(*v)
		})
		if len(exposed) > 0 {
			note("commands still get %s, from which %s is built; `--bind NAME=HOST` binds that too", message.Some(exposed), name)
		}
	}
	return err
}

func errCannotBind(name string, credentials []pack.Credential) error {
	err := errNoSecret("--bind", name, credentials)
	for _, c := range credentials {
		if c.EnvKey == name {
			return message.WithHint(err, "add `--drop-auth %s --set %s`, which makes it a secret that can be bound", message.ForShell(c.Provider), name)
		}
	}
	return err
}
