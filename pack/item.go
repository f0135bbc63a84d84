package pack

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// An Item is a part of a pack that changes, and merges, by itself.
type Item struct {
	Kind ItemKind
	Name string
}

// An ItemKind is a kind of Item.
type ItemKind string

// The kinds of item. A mark, a binding and a requirement have the name of their
// variable, a login has that of its provider, and the harness and the context have none.
const (
	VariableItem    ItemKind = "variable"
	MarkItem        ItemKind = "mark"
	BindingItem     ItemKind = "binding"
	RequirementItem ItemKind = "requirement"
	SkillItem       ItemKind = "skill"
	LoginItem       ItemKind = "login"
	HarnessItem     ItemKind = "harness"
	ContextItem     ItemKind = "context"
)

// String names the item for a person, as in "TOKEN" or "skill deploy".
func (i Item) String() string {
	switch i.Kind {
	case VariableItem:
		return i.Name
	case MarkItem, BindingItem:
		return string(i.Kind) + " of " + i.Name
	}
	return strings.TrimSpace(string(i.Kind) + " " + i.Name)
}

// MarshalText writes KIND:NAME.
func (i Item) MarshalText() ([]byte, error) { return []byte(string(i.Kind) + ":" + i.Name), nil }

// UnmarshalText reads what MarshalText wrote.
func (i *Item) UnmarshalText(text []byte) error {
	kind, name, _ := strings.Cut(string(text), ":")
	*i = Item{ItemKind(kind), name}
	return nil
}

// inBox reports whether the item's content is in a box, such as secrets.enc.
func (i Item) inBox() bool {
	return i.Kind == VariableItem || i.Kind == LoginItem || i.Kind == ContextItem
}

// sortedItems returns the keys of both maps. Variables come first, so that a caller
// has met a variable before its mark and its binding.
func sortedItems[V any](a, b map[Item]V) []Item {
	items := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.SortFunc(items, func(a, b Item) int {
		return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.Name, b.Name))
	})
	return slices.Compact(items)
}

// The states of items that have few.
const (
	statePlain      = "plain"
	stateSecret     = "secret"
	stateRequired   = "required"
	stateReferenced = "ref"
)

// states returns a text for each item of the draft, which is equal only for equal
// content. The text of an item that is in a box holds only within this process.
func (d *Draft) states() map[Item]string {
	states := map[Item]string{}
	for _, v := range d.Vars {
		states[Item{VariableItem, v.Name}] = v.Definition()
		switch v.Mark {
		case MarkedPlain:
			states[Item{MarkItem, v.Name}] = statePlain
		case MarkedSecret:
			states[Item{MarkItem, v.Name}] = stateSecret
		}
	}
	for name, hosts := range d.Bindings() {
		states[Item{BindingItem, name}] = hosts.String()
	}
	for _, name := range d.Manifest.RequiredKeys {
		states[Item{RequirementItem, name}] = stateRequired
	}
	for _, name := range d.Manifest.SkillNames(Referenced) {
		states[Item{SkillItem, name}] = stateReferenced
	}
	for _, name := range d.Manifest.SkillNames(Bundled) {
		if tree := d.trees[name]; tree != nil {
			states[Item{SkillItem, name}] = tree.Digest().String()
		}
	}
	for _, c := range d.Credentials {
		states[Item{LoginItem, c.Provider}] = fmt.Sprintf("%q %#v %d", c.Auth, c.Capture, c.Data.Sum())
	}
	if d.Manifest.Harness != "" {
		states[Item{Kind: HarnessItem}] = strings.Join(d.Manifest.AllHarnesses(), ", ")
	}
	if d.Context.Len() > 0 {
		states[Item{Kind: ContextItem}] = fmt.Sprint(d.Context.Sum())
	}
	return states
}

// Var returns the draft's variable of that name, to be read or changed, or nil.
func (d *Draft) Var(name string) *Var {
	if i := slices.IndexFunc(d.Vars, func(v Var) bool { return v.Name == name }); i >= 0 {
		return &d.Vars[i]
	}
	return nil
}

func (d *Draft) varOrZero(name string) Var {
	if v := d.Var(name); v != nil {
		return *v
	}
	return Var{}
}
