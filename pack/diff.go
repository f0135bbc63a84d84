package pack

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Change is what happened to an item or a file.
type Change string

// The changes.
const (
	Added   Change = "added"
	Changed Change = "changed"
	Removed Change = "removed"
)

// A Difference names an item that differs, and never holds a value.
type Difference struct {
	Change Change   `json:"change"`
	Kind   ItemKind `json:"kind"`
	Name   string   `json:"name"`
	// Now is what a mark, a binding or the harness has become. It is empty for other kinds.
	Now string `json:"now,omitempty"`
}

func newDifference(change Change, item Item, state string) Difference {
	d := Difference{Change: change, Kind: item.Kind, Name: item.Name}
	if item.Kind == MarkItem || item.Kind == BindingItem || item.Kind == HarnessItem {
		d.Now = state
	}
	return d
}

// String names the item for a person, as in "mark of PORT (plain)".
func (d Difference) String() string {
	if d.Now != "" {
		return fmt.Sprintf("%v (%s)", d.Item(), d.Now)
	}
	return d.Item().String()
}

// Item returns what differs.
func (d Difference) Item() Item { return Item{d.Kind, d.Name} }

// Diff returns what it takes to get from one pack to another. A nil from is an
// empty pack. No skill of the store is read.
func Diff(from, to *Pack) []Difference {
	before, after := map[Item]string{}, to.statesWithValues()
	if from != nil {
		before = from.statesWithValues()
	}
	differences := []Difference{}
	for _, item := range sortedItems(before, after) {
		if change, differs := changeBetween(before[item], after[item]); differs {
			differences = append(differences, newDifference(change, item, after[item]))
		}
	}
	return differences
}

// statesWithValues also tells a variable that has changed along with one that it
// is built from.
func (p *Pack) statesWithValues() map[Item]string {
	states := p.content().states()
	for _, v := range p.Env.Vars {
		if v.Template != nil {
			states[Item{VariableItem, v.Name}] += fmt.Sprint(v.Value.Sum())
		}
	}
	return states
}

// OwnChanges returns the items that this very version changed, for when the one
// before it is not at hand. An item that it added counts as changed.
func (p *Pack) OwnChanges() []Difference {
	if p.record == nil || len(p.Version.Ancestors) == 0 {
		return Diff(nil, p)
	}
	changes := p.Next().past.changes
	differences := []Difference{}
	for _, item := range sortedItems(changes, nil) {
		switch last := changes[item]; {
		case last.by != p.Version.ID:
		case last.state == "":
			differences = append(differences, newDifference(Removed, item, ""))
		default:
			differences = append(differences, newDifference(Changed, item, last.state))
		}
	}
	return differences
}

// changeBetween compares two states, of which the zero one means absent.
func changeBetween[State comparable](before, after State) (change Change, differs bool) {
	var absent State
	switch {
	case before == after:
		return "", false
	case before == absent:
		return Added, true
	case after == absent:
		return Removed, true
	}
	return Changed, true
}

// A FileDifference names a file of a skill whose content or execute bit differs.
type FileDifference struct {
	Change Change `json:"change"`
	Path   string `json:"path"` // below the skill's directory
}

// DiffFiles is Diff for two versions of one skill. Either may be nil.
func DiffFiles(from, to *Tree) ([]FileDifference, error) {
	before, err := from.byPath()
	if err != nil {
		return nil, err
	}
	after, err := to.byPath()
	if err != nil {
		return nil, err
	}
	paths := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(paths)
	var differences []FileDifference
	for _, path := range slices.Compact(paths) {
		if change, differs := changeBetween(before[path], after[path]); differs {
			differences = append(differences, FileDifference{change, path})
		}
	}
	return differences, nil
}

func (t *Tree) byPath() (map[string]indexEntry, error) {
	if t == nil {
		return nil, nil
	}
	index, err := t.list()
	files := map[string]indexEntry{}
	for _, e := range index {
		if !e.IsDir() {
			files[strings.TrimPrefix(e.Path, t.prefix())] = e
		}
	}
	return files, err
}
