package pack

import "slices"

// take makes some items of the draft as they are in another. It goes through each list
// once, however many the items are.
func (d *Draft) take(from *Draft, items ...Item) {
	names := map[ItemKind][]string{}
	for _, item := range items {
		names[item.Kind] = append(names[item.Kind], item.Name)
	}
	d.takeVars(from, names[VariableItem], names[MarkItem])
	m := &d.Manifest
	m.RequiredKeys = replaceFrom(m.RequiredKeys, from.Manifest.RequiredKeys, names[RequirementItem], func(name string) string { return name })
	m.Skills = replaceFrom(m.Skills, from.Manifest.Skills, names[SkillItem], func(s Skill) string { return s.Name })
	for _, name := range names[SkillItem] {
		d.trees[name] = from.trees[name]
	}
	d.Credentials = replaceFrom(d.Credentials, from.Credentials, names[LoginItem], func(c Credential) string { return c.Provider })
	if names[HarnessItem] != nil {
		m.SetHarnesses(from.Manifest.AllHarnesses())
	}
	if names[ContextItem] != nil {
		d.Context = from.Context
	}
	if names[BindingItem] != nil { // last, since a binding needs its variable or its login
		bindings, theirs := d.Bindings(), from.Bindings()
		for _, name := range names[BindingItem] {
			bindings[name] = theirs[name]
		}
		d.SetBindings(bindings)
	}
}

// takeVars takes values and marks. A variable's mark and binding are items of their own, so they stay.
func (d *Draft) takeVars(from *Draft, values, marked []string) {
	if len(values)+len(marked) == 0 {
		return
	}
	marks, theirs, bindings := d.marks(), from.marks(), d.Bindings()
	for _, name := range marked {
		marks[name] = theirs[name]
	}
	d.Vars = replaceFrom(d.Vars, from.Vars, values, func(v Var) string { return v.Name })
	for i, v := range d.Vars {
		d.Vars[i].Mark = marks[v.Name]
	}
	d.SetBindings(bindings)
}

func (d *Draft) marks() map[string]Mark {
	marks := map[string]Mark{}
	for _, v := range d.Vars {
		if v.Mark != Unmarked {
			marks[v.Name] = v.Mark
		}
	}
	return marks
}

// replaceFrom returns list with source's element of each name, or without one where source has none.
func replaceFrom[T any](list, source []T, names []string, nameOf func(T) string) (result []T) {
	if len(names) == 0 {
		return list
	}
	wanted := make(map[string]*T, len(names))
	for _, name := range names {
		wanted[name] = nil
	}
	for i, element := range slices.Backward(source) {
		if _, isWanted := wanted[nameOf(element)]; isWanted {
			wanted[nameOf(element)] = &source[i]
		}
	}
	place := func(name string) {
		if element := wanted[name]; element != nil {
			result, wanted[name] = append(result, *element), nil
		}
	}
	for _, element := range list {
		if _, isWanted := wanted[nameOf(element)]; isWanted {
			place(nameOf(element))
		} else {
			result = append(result, element)
		}
	}
	for _, name := range names {
		place(name)
	}
	return result
}
