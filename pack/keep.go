package pack

import "slices"

// Keep makes some items of a restored draft as they are in the version that it replaces.
// A variable comes with its mark and its binding, and with any that it is built from and the
// draft lacks. One that is built from a variable which Keep removes follows that version too.
func (d *Draft) Keep(items []Item, current *Pack) {
	from, restored := current.Next(), d.states()
	d.take(from, items...)
	var attached []Item
	for _, item := range slices.Concat(items, d.mendReferences(from)) {
		switch item.Kind {
		case VariableItem:
			attached = append(attached, Item{MarkItem, item.Name}, Item{BindingItem, item.Name})
		case LoginItem:
			if at := slices.IndexFunc(from.Credentials, func(c Credential) bool { return c.Provider == item.Name }); at >= 0 {
				attached = append(attached, Item{BindingItem, from.Credentials[at].EnvKey})
			}
		}
	}
	d.take(from, attached...)
	d.rebase(restored, d.states(), from.past.basesOf)
}
