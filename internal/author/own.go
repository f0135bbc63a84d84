package author

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

// An OwnResult tells what this machine lays over an environment.
type OwnResult struct {
	Ref string   `json:"ref"`
	Own []string `json:"own"`
	// Following names the team's variables that are built from one of Own.
	Following []string `json:"following"`
}

// CheckForOwn refuses the changes that only a version can have.
func (c Changes) CheckForOwn() error {
	c.Vars, c.Set, c.Unset, c.Plain, c.DropPlain = nil, nil, nil, nil, nil
	if !reflect.ValueOf(c).IsZero() {
		return ErrNotForOwn
	}
	return nil
}

// ErrNotForOwn says what `pack --mine` can do.
var ErrNotForOwn = errors.New("--mine is for variables, and goes with --set, --from-env, --literal, --unset, --plain and --drop-plain")

// ApplyToOwn makes the changes to this machine's own variables for shared.
func (c Changes) ApplyToOwn(own source.Own, shared *pack.Pack, key *crypto.Key) (result OwnResult, err error) {
	err = own.Change(key, func(vars []pack.Var) ([]pack.Var, error) {
		for _, name := range slices.Concat(c.Unset, c.Plain, c.DropPlain) {
			if !slices.ContainsFunc(slices.Concat(vars, c.Vars), named(name)) {
				return nil, message.WithHint(fmt.Errorf("%s is not one of this machine's own variables for %v", name, own.Ref),
					"`envofs pack --mine` lists those; without --mine, the change is for everyone")
			}
		}
		d := pack.Draft{Vars: pack.WithoutPlainMarks(vars, c.Vars)}
		if err := c.applyVars(&d); err != nil {
			return nil, err
		}
		if err := c.refuseStandIns(&d); err != nil {
			return nil, err
		}
		laid, err := shared.Overlay(d.Vars, nil)
		if err != nil {
			return nil, err
		}
		if err := refuseShort(laid.Env.Vars); err != nil {
			return nil, err
		}
		result = describeOwn(own.Ref, laid)
		return settled(d.Vars, laid.Env)
	})
	return result, err
}

// settled returns vars with the references that env has made of them.
func settled(vars []pack.Var, env pack.Env) ([]pack.Var, error) {
	resolved := map[string]pack.Var{}
	for _, v := range env.Vars {
		resolved[v.Name] = v
	}
	for i, v := range vars {
		if resolved[v.Name].Undeliverable {
			return nil, fmt.Errorf("no process could receive %s: its value has a NUL or is over 128 KiB", v.Name)
		}
		vars[i].Value, vars[i].Template = resolved[v.Name].Value, resolved[v.Name].Template
	}
	return vars, nil
}

func describeOwn(ref pack.Ref, laid *pack.Pack) OwnResult {
	before := map[string]uint64{}
	for _, v := range laid.Shared().Env.Vars {
		before[v.Name] = v.Value.Sum()
	}
	return OwnResult{
		Ref:       ref.String(),
		Own:       laid.Env.Names(func(v pack.Var) bool { return v.Own }),
		Following: laid.Env.Names(func(v pack.Var) bool { return !v.Own && v.Value.Sum() != before[v.Name] }),
	}
}
