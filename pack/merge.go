package pack

import (
	"errors"
	"maps"
	"slices"
)

// A past is what a draft inherits besides content.
type past struct {
	parents                          []ID
	ancestors, unrecorded, unvouched IDs
	// changes has every item that the history has ever had.
	changes map[Item]lastChange
	// bases has what each item rests on. basesOf reads it.
	bases map[Item][]Basis
}

// A lastChange is the latest change to an item.
type lastChange struct {
	by    ID     // zero for the version that is being made
	state string // empty if the item was removed
}

// states returns the last known state of each item.
func (p past) states() map[Item]string {
	states := map[Item]string{}
	for item, last := range p.changes {
		states[item] = last.state
	}
	return states
}

// content returns the pack's items, as a draft without a past.
func (p *Pack) content() *Draft {
	d := &Draft{
		Manifest:    p.Manifest,
		Vars:        slices.DeleteFunc(slices.Clone(p.Env.Vars), func(v Var) bool { return v.FromAuth }),
		Credentials: slices.Clone(p.Credentials),
		Context:     p.Context,
		trees:       maps.Clone(p.trees),
	}
	d.Manifest.Skills = slices.Clone(p.Manifest.Skills)
	d.Manifest.RequiredKeys = slices.Clone(p.Manifest.RequiredKeys)
	return d
}

// Next returns a draft of the version after p, with p's content.
func (p *Pack) Next() *Draft {
	d := p.content()
	d.Follow(p.Version)
	d.past.unrecorded = p.Version.Unrecorded
	d.past.changes, d.past.bases = map[Item]lastChange{}, p.basesOfNext()
	states := d.states()
	if p.record == nil {
		for item, state := range states {
			d.past.changes[item] = lastChange{p.Version.ID, state}
		}
		return d
	}
	for item, id := range p.record.changedBy() {
		recorded := p.record.States[item]
		if item.inBox() {
			recorded = states[item]
		}
		d.past.changes[item] = lastChange{id, recorded}
	}
	d.noteChanges(states, ID{}) // finds what was edited by hand in a pack directory
	return d
}

// NextSince is Next for a pack without a record that was made from base. What
// the pack changed is found by comparing the two, so that it can be merged.
func (p *Pack) NextSince(base *Pack) *Draft {
	d := base.Next()
	d.Follow(p.Version)
	d.setContent(p.content())
	d.noteChanges(d.states(), p.Version.ID)
	return d
}

// Recorded reports whether the pack has a record of what each version changed.
func (p *Pack) Recorded() bool { return p.record != nil }

// Edited reports whether a skill or the manifest was changed by hand after the
// pack was made. Its content is then no longer that of its Version.
func (p *Pack) Edited() bool {
	if p.record == nil {
		return false
	}
	states := p.content().states()
	maps.DeleteFunc(states, func(item Item, _ string) bool { return item.inBox() })
	return !maps.Equal(states, p.record.States)
}

// noteChanges credits a version with each item that has left its last known state.
func (d *Draft) noteChanges(states map[Item]string, by ID) {
	for item, state := range states {
		if d.past.changes[item].state != state {
			d.past.changes[item] = lastChange{by, state}
		}
	}
	for item, last := range d.past.changes {
		if last.state != "" && states[item] == "" {
			d.past.changes[item] = lastChange{by, ""}
		}
	}
}

// Follow makes the draft a descendant of v, without taking any of v's content.
func (d *Draft) Follow(v Version) {
	if !d.past.ancestors.has(v.ID) {
		d.past.parents = append(d.past.parents, v.ID)
		d.Manifest.Lineage = append([]string{v.label()}, d.Manifest.Lineage...)
	}
	d.past.ancestors = d.past.ancestors.with(v.ID).with(v.Ancestors...)
	d.past.unvouched = d.past.unvouched.with(v.Unvouched...)
	d.Manifest.PackVersion = max(d.Manifest.PackVersion, v.Number+1)
}

// Includes reports whether the draft is a descendant of v.
func (d *Draft) Includes(v Version) bool { return Version{Ancestors: d.past.ancestors}.Includes(v) }

// Restore gives the draft the content of another, which it uses up, and leaves it its past.
func (d *Draft) Restore(other *Draft) {
	d.setContent(other)
	d.rebase(d.past.states(), d.states(), other.past.basesOf)
}

func (d *Draft) setContent(content *Draft) {
	content.Manifest.PackVersion, content.Manifest.Lineage = d.Manifest.PackVersion, d.Manifest.Lineage
	d.Manifest, d.Vars, d.Credentials, d.trees = content.Manifest, content.Vars, content.Credentials, content.trees
	d.Context = content.Context
}

// A Side is one of the two drafts of a merge.
type Side string

// The sides.
const (
	Ours   Side = "ours"
	Theirs Side = "theirs"
)

// A Merge says what Draft.Merge could not decide by itself.
type Merge struct {
	// Clashes are the items that both sides changed, differently.
	Clashes []Item
	// Unrelated is set if no common version can be shown. An item that only one
	// side has is then kept, although the other may have removed it.
	Unrelated bool
}

// Merge brings in the changes of another draft, and makes d a descendant of all
// that it was made from. A clash is settled for Theirs if that is preferred, and
// otherwise for Ours.
//
// This is a three-way merge that needs no copy of the common version. Each side
// knows which version last changed an item. If that version is in the other
// side's history too, this side has not touched the item since they parted.
func (d *Draft) Merge(theirs *Draft, prefer Side) Merge {
	ours := d.past
	before := &Draft{Vars: slices.Clone(d.Vars), Credentials: slices.Clone(d.Credentials), past: ours}
	merge := Merge{Unrelated: !ours.comparableWith(theirs.past)}
	d.past.changes, d.past.bases = map[Item]lastChange{}, map[Item][]Basis{}
	d.past.bases[unlisted] = slices.Concat(ours.bases[unlisted], theirs.past.bases[unlisted])
	taken := map[*Draft][]Item{}
	for _, item := range sortedItems(ours.changes, theirs.past.changes) {
		winner, clash := decide(item, before, theirs)
		if clash {
			merge.Clashes = append(merge.Clashes, item)
			winner = prefer
		}
		standing := before
		if winner == Theirs {
			standing = theirs
		}
		last := standing.past.changes[item]
		// A binding may have gone, or come, with a variable or a login that was taken.
		if last.state != ours.changes[item].state || item.Kind == BindingItem {
			taken[standing] = append(taken[standing], item)
		}
		if clash {
			last.by = ID{}
		}
		d.past.changes[item], d.past.bases[item] = last, standing.past.basesOf(item)
	}
	d.take(theirs, taken[theirs]...)
	d.take(before, taken[before]...)
	preferred := before
	if prefer == Theirs {
		preferred = theirs
	}
	mended := d.mendReferences(preferred)
	for _, item := range append(mended, d.dropBlindMarks(before, theirs)...) {
		if !slices.Contains(merge.Clashes, item) {
			merge.Clashes = append(merge.Clashes, item)
		}
	}
	d.past.parents = slices.Concat(ours.parents, theirs.past.parents)
	d.past.ancestors = ours.ancestors.with(theirs.past.ancestors...)
	d.past.unrecorded = ours.unrecorded.with(theirs.past.unrecorded...)
	d.past.unvouched = ours.unvouched.with(theirs.past.unvouched...)
	onlyTheirs := slices.DeleteFunc(slices.Clone(theirs.Manifest.Lineage), func(label string) bool { return slices.Contains(d.Manifest.Lineage, label) })
	d.Manifest.Lineage = append(onlyTheirs, d.Manifest.Lineage...)
	d.Manifest.PackVersion = max(d.Manifest.PackVersion, theirs.Manifest.PackVersion)
	states := d.states()
	d.rebase(d.past.states(), states, func(item Item) []Basis { return slices.Concat(ours.basesOf(item), theirs.past.basesOf(item)) })
	d.noteChanges(states, ID{})
	return merge
}

// comparableWith reports whether the two have a common version, and a record of
// every change since.
func (p past) comparableWith(other past) bool {
	unknownTo := func(p past) func(ID) bool {
		return func(id ID) bool { return !p.ancestors.has(id) }
	}
	return slices.ContainsFunc(p.ancestors, other.ancestors.has) &&
		!slices.ContainsFunc(p.unrecorded, unknownTo(other)) && !slices.ContainsFunc(other.unrecorded, unknownTo(p))
}

// touched reports whether p changed an item after it parted from other.
func (p past) touched(item Item, other past) bool {
	last, ever := p.changes[item]
	return ever && !other.ancestors.has(last.by)
}

// decide returns the side whose state of an item stands.
func decide(item Item, ourDraft, theirDraft *Draft) (winner Side, clash bool) {
	ours, theirs := ourDraft.past, theirDraft.past
	// A mark or a binding stays with its variable, if only one side has that.
	if variable := (Item{VariableItem, item.Name}); item.Kind == MarkItem || item.Kind == BindingItem {
		weHave, theyHave := ours.changes[variable].state != "", theirs.changes[variable].state != ""
		if item.Kind == BindingItem {
			weHave, theyHave = ourDraft.Has(item.Name), theirDraft.Has(item.Name)
		}
		if weHave && !theyHave {
			return Ours, false
		}
		if theyHave && !weHave {
			return Theirs, false
		}
	}
	weTouched, theyTouched := ours.touched(item, theirs), theirs.touched(item, ours)
	switch {
	case weTouched && !theyTouched:
		return Ours, false
	case theyTouched && !weTouched:
		return Theirs, false
	}
	return Theirs, ours.changes[item].state != theirs.changes[item].state
}

// mendReferences resolves the references of a merged draft. Where one side has
// removed what the other began to use, or together they make a cycle, it takes the
// variables concerned from the preferred side, and returns them as clashes.
func (d *Draft) mendReferences(preferred *Draft) (clashes []Item) {
	for {
		unresolved, _ := errors.AsType[UnresolvedError](d.Resolve())
		var concerned []string
		for _, u := range unresolved {
			concerned = append(append(concerned, u.Name), Env{Vars: d.Vars}.Sources(u.Name)...)
		}
		taken := len(clashes)
		for _, name := range concerned {
			if d.defines(name, preferred.Var(name)) {
				continue
			}
			restored := d.Var(name) == nil
			d.take(preferred, Item{VariableItem, name})
			if restored {
				d.take(preferred, Item{MarkItem, name}, Item{BindingItem, name})
			}
			clashes = append(clashes, Item{VariableItem, name})
		}
		if len(clashes) == taken { // Build refuses what is still unresolved
			return clashes
		}
	}
}

// defines reports whether the draft has a variable as it is in v, or lacks it if v is nil.
func (d *Draft) defines(name string, v *Var) bool {
	own := d.Var(name)
	if own == nil || v == nil {
		return own == v
	}
	return own.Definition() == v.Definition()
}

// dropBlindMarks takes the plain mark from each value that one side set while the
// other marked the value before it. Nobody has said that the new one is no secret.
func (d *Draft) dropBlindMarks(ours, theirs *Draft) (dropped []Item) {
	for i, v := range d.Vars {
		if v.Mark != MarkedPlain {
			continue
		}
		our, their := ours.varOrZero(v.Name), theirs.varOrZero(v.Name)
		vouchesFor := func(side Var) bool { return side.Mark == MarkedPlain && side.Value.Sum() == v.Value.Sum() }
		plainOnBothSides := our.Mark == MarkedPlain && their.Mark == MarkedPlain
		if !plainOnBothSides && !vouchesFor(our) && !vouchesFor(their) {
			d.Vars[i].Mark = Unmarked
			dropped = append(dropped, Item{MarkItem, v.Name})
		}
	}
	return dropped
}
