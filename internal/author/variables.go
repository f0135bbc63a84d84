package author

import (
	"errors"
	"slices"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/secret/shape"
	"github.com/envofs/envofs/pack"
)

// applyVars sets, marks and unsets variables. One that gets a new value keeps its
// mark and its hosts.
func (c Changes) applyVars(d *pack.Draft) error {
	position := map[string]int{}
	for i, v := range d.Vars {
		position[v.Name] = i
	}
	for _, v := range c.Vars {
		if i, ok := position[v.Name]; ok {
			d.Vars[i].Value, d.Vars[i].Template = v.Value, v.Template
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
			if ok {
				edit.change(&d.Vars[i])
			} else if c.shown == nil { // an editor's names are no typing mistake: someone else has unset it too
				return errNoSecret(edit.flag, name, d.Credentials)
			}
		}
	}
	d.Vars = slices.DeleteFunc(d.Vars, named(""))
	return nil
}

// resolve gives the variables that refer to others their values.
func (c Changes) resolve(d *pack.Draft, note noter) error {
	unsettled := slices.Clone(d.Vars)
	if err := d.Resolve(); err != nil {
		unresolved, _ := errors.AsType[pack.UnresolvedError](err)
		isUnset := func(name string) bool { return slices.Contains(c.Unset, name) }
		if i := slices.IndexFunc(unresolved, func(u pack.Unresolved) bool { return slices.ContainsFunc(u.Missing, isUnset) }); i >= 0 && c.shown == nil {
			return message.WithHint(err, "add `--unset %s`, or give that a value of its own with `--set %[1]s`", unresolved[i].Name)
		}
		return err
	}
	var withDollar []string
	for i, v := range d.Vars {
		kept := v.Template.Names()
		if slices.ContainsFunc(unsettled[i].Template.Names(), func(name string) bool { return name != v.Name && !slices.Contains(kept, name) }) {
			withDollar = append(withDollar, v.Name)
		}
	}
	if len(withDollar) > 0 {
		note("a $word stays as text in %s, since no file and not the pack has such a variable", message.Some(withDollar))
	}
	return nil
}

// reviewChangedVars tells of the references that are gone, and reconsiders the plain
// mark of each variable whose value has changed.
func (c Changes) reviewChangedVars(before []pack.Var, d *pack.Draft, note noter) {
	earlier := map[string]pack.Var{}
	for _, v := range before {
		earlier[v.Name] = v
	}
	var detached []string
	for i, v := range d.Vars {
		old := earlier[v.Name]
		if old.Template != nil && v.Template == nil {
			detached = append(detached, v.Name)
		}
		markedAgain := c.overwrites(pack.Item{Kind: pack.MarkItem, Name: v.Name})
		if old.Mark == pack.MarkedPlain && v.Mark == pack.MarkedPlain && old.Value.Sum() != v.Value.Sum() && !markedAgain {
			reviewPlainMark(&d.Vars[i], note)
		}
	}
	if len(detached) > 0 {
		note("these now have a value of their own, and no longer follow other variables: %s", message.Some(detached))
	}
}

// reviewPlainMark keeps the mark, since configuration stays configuration when it
// changes. But the mark does not pass to a value that looks like a credential.
func reviewPlainMark(v *pack.Var, note noter) {
	text := v.Value.Open()
	defer text.Close()
	if shape.HoldsCredential(text.Bytes()) || shape.LooksLikeToken(text.Bytes()) {
		v.Mark = pack.Unmarked
		note("%s is no longer marked plain, since its new value looks like a secret; `--plain %[1]s` marks it again", v.Name)
		return
	}
	note("%s is still marked plain; if its new value is a secret, pack with `--drop-plain %[1]s`", v.Name)
}
