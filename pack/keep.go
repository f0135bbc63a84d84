package pack

import "slices"

// Keep makes some items of a restored draft as they are in the version that it replaces.
// A variable comes with its mark and its binding, and with any that it is built from and the
// draft lacks. One that is built from a variable which Keep removes follows that version too.
func (d *Draft) Keep(items []Item, current *Pack) {
	from, restored := current.Next(), d.states()
	for _, item := range items {
		d.take(item, from)
	}
	for _, item := range slices.Concat(items, d.mendReferences(from)) {
		switch item.Kind {
		case VariableItem:
			d.take(Item{MarkItem, item.Name}, from)
			d.take(Item{BindingItem, item.Name}, from)
		case LoginItem:
			if at := slices.IndexFunc(from.Credentials, func(c Credential) bool { return c.Provider == item.Name }); at >= 0 {
				d.take(Item{BindingItem, from.Credentials[at].EnvKey}, from)
			}
		}
	}
	d.rebase(restored, d.states(), from.past.basesOf)
}
