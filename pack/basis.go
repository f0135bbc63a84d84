package pack

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack/members"
)

// A Basis is a signed version that a later one has taken content from.
//
// A signer can say anything of their own version: its ancestors, and who changed what.
// So whoever builds on it notes that all of it rests on that signer's word, except what
// they change themselves. Once the signer has been removed, those notes tell what the
// signer could have touched, without one claim of theirs being believed.
type Basis struct {
	Signer ID `json:"signer"`
	// Statement is the hash of what was signed. A version's ID would not do: it is short
	// enough for its maker to find two versions that share it.
	Statement Digest `json:"statement"`
}

func signerID(identity crypto.Identity) ID { return idOf([]byte(identity.String())) }

// A recordedBasis has a bit for each of bitOrder's items, which is set if that rests on it.
type recordedBasis struct {
	Basis
	Items []byte `json:"items"`
}

// unlisted stands for the absence of each item that a history does not list, since a
// signer can also strike one from the record.
var unlisted Item

func bitOrder[V any](changes map[Item]V) []Item {
	byText := func(a, b Item) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) }
	return append([]Item{unlisted}, slices.SortedFunc(maps.Keys(changes), byText)...)
}

// basesOf returns the versions on which the state of an item rests.
func (p past) basesOf(item Item) []Basis {
	if bases, listed := p.bases[item]; listed {
		return bases
	}
	return p.bases[unlisted]
}

// recordedBases returns the value of record.Bases.
func (p past) recordedBases() json.RawMessage {
	var all []recordedBasis
	index, items := map[Basis]int{}, bitOrder(p.changes)
	for bit, item := range items {
		for _, basis := range p.basesOf(item) {
			if _, seen := index[basis]; !seen {
				index[basis] = len(all)
				all = append(all, recordedBasis{basis, make([]byte, (len(items)+7)/8)})
			}
			all[index[basis]].Items[bit/8] |= 1 << (bit % 8)
		}
	}
	if len(all) == 0 {
		return nil
	}
	text, _ := json.Marshal(all) // it has no type that can fail
	return text
}

// earlierBases returns those that the record names, but for the signer's own versions.
// This one takes their place.
func (p *Pack) earlierBases() (bases []recordedBasis) {
	if p.Members == nil {
		return nil
	}
	_ = json.Unmarshal(p.record.Bases, &bases) // a signer who garbles them could as well leave them out
	own := signerID(p.Signer.Identity)
	return slices.DeleteFunc(bases, func(b recordedBasis) bool { return b.Signer == own })
}

func (p *Pack) asBasis() Basis {
	return Basis{signerID(p.Signer.Identity), sha256.Sum256(p.statement(p.Signer.Identity))}
}

// basesOfNext returns what each item rests on in a draft that is made from p.
func (p *Pack) basesOfNext() map[Item][]Basis {
	bases := map[Item][]Basis{}
	if p.Members == nil {
		return bases
	}
	own, earlier := p.asBasis(), p.earlierBases()
	for bit, item := range bitOrder(p.record.changedBy()) {
		bases[item] = []Basis{own}
		for _, b := range earlier {
			if bit/8 < len(b.Items) && b.Items[bit/8]&(1<<(bit%8)) != 0 {
				bases[item] = append(bases[item], b.Basis)
			}
		}
	}
	return bases
}

// StatementsBy returns the Statement of each version of one signer that p is, or rests on.
func (p *Pack) StatementsBy(signer crypto.Identity) (statements []members.Statement) {
	if p.Members != nil && p.Signer.Identity == signer {
		return []members.Statement{members.Statement(p.asBasis().Statement)}
	}
	id := signerID(signer)
	for _, b := range p.earlierBases() {
		if b.Signer == id {
			statements = append(statements, members.Statement(b.Statement))
		}
	}
	return statements
}

// Doubts are versions by writers who have been removed, which the removal does not name.
// By itself, nothing shows whether one was made before the removal or after it.
type Doubts map[Basis]members.Member

// Doubts returns those among p and its bases, for someone who knows these lists.
func (p *Pack) Doubts(known members.Known) Doubts {
	doubts := Doubts{}
	for _, list := range known {
		if p.Members == nil || p.Members.Includes(list.ID()) || !list.Related(p.Members) {
			continue
		}
		for _, former := range list.Deposed(p.Members) {
			for _, statement := range p.StatementsBy(former.Identity) {
				if !list.Keeps(statement, former.Identity, p.Members) {
					doubts[Basis{signerID(former.Identity), Digest(statement)}] = former
				}
			}
		}
	}
	return doubts
}

// Signers names who made those versions.
func (d Doubts) Signers() string {
	var names []string
	for _, m := range d {
		names = append(names, m.Name)
	}
	slices.Sort(names)
	return message.Some(slices.Compact(names))
}

func (d Doubts) has(b Basis) bool {
	_, found := d[b]
	return found
}

// ErrDisputed means that a writer has signed a version, but has built on what a removed
// writer did. A reader refuses it, and a writer can merge it.
var ErrDisputed = errors.New("who has been removed")

// CheckUndisputed fails with ErrDisputed if p has content or a change of members from a
// writer whom a known list has removed, and the removal does not name that.
func (p *Pack) CheckUndisputed(known members.Known) error {
	if doubts := p.Doubts(known); len(doubts) > 0 {
		return fmt.Errorf("%s made it from a version by %s, %w", p.Signer.Name, doubts.Signers(), ErrDisputed)
	}
	for _, list := range known {
		if p.Members == nil || p.Members.Includes(list.ID()) {
			continue
		}
		if formers := list.Meddlers(p.Members); len(formers) > 0 {
			return fmt.Errorf("its members were changed by %s, %w", formers[0].Name, ErrDisputed)
		}
	}
	return nil
}

// Disputed returns the items in which the draft differs from a sound one, and which a
// doubted version could have set. Unless all is set, it leaves out those that a merge
// takes from the sound draft anyway.
func (d *Draft) Disputed(sound *Draft, doubts Doubts, all bool) (items []Item) {
	ours, theirs := d.past, sound.past
	variables := map[string]bool{}
	for _, item := range sortedItems(ours.changes, theirs.changes) {
		gives := !all && theirs.touched(item, ours) && !ours.touched(item, theirs)
		// Whoever marked or bound a doubted value did not mean the sound one.
		isDoubted := slices.ContainsFunc(ours.basesOf(item), doubts.has) || (item.Kind == MarkItem || item.Kind == BindingItem) && variables[item.Name]
		if !gives && ours.changes[item].state != theirs.changes[item].state && isDoubted {
			items = append(items, item)
			variables[item.Name] = variables[item.Name] || item.Kind == VariableItem
		}
	}
	return items
}

// SetBack returns the items that are alike in both drafts, and which a doubted version may
// have set back to that, after a change that the sound one never had.
func (d *Draft) SetBack(sound *Draft, doubts Doubts) (items []Item) {
	ours, theirs := d.past, sound.past
	for _, item := range sortedItems(ours.changes, nil) {
		alike := ours.changes[item].state == theirs.changes[item].state
		if alike && ours.touched(item, theirs) && !theirs.touched(item, ours) && slices.ContainsFunc(ours.basesOf(item), doubts.has) {
			items = append(items, item)
		}
	}
	return items
}

// Revert makes some items as they are in a sound draft. That counts as a change, so that
// it also prevails over other versions that were made from a doubted one.
func (d *Draft) Revert(items []Item, sound *Draft) {
	d.take(sound, items...)
	for _, item := range items {
		d.past.changes[item] = lastChange{ID{}, sound.past.changes[item].state}
		d.past.bases[item] = sound.past.basesOf(item)
	}
	// No item covers these two.
	d.Manifest.Profile, d.Manifest.Target = sound.Manifest.Profile, sound.Manifest.Target
}

// Confirm takes a draft of its signer's own earlier version. What they changed there, and
// has come back unchanged through the hands of others, rests on no one else.
func (d *Draft) Confirm(own *Draft) {
	for item, last := range own.past.changes {
		if bases := own.past.basesOf(item); len(bases) == 1 && d.past.changes[item] == last {
			d.past.bases[item] = bases
		}
	}
}

// Unvouch notes that a disputed version brings ancestors which a sound one lacks. Settling
// the dispute approves of none of them, so a return to one has to be vetted again.
func (d *Draft) Unvouch(disputed, sound Version) {
	d.past.unvouched = d.past.unvouched.with(slices.DeleteFunc(disputed.Ancestors.with(disputed.ID), sound.hasInHistory)...)
}

// claim has the changes that the author asked for rest on no one else, unless they are copies.
func (d *Draft) claim(states map[Item]string) {
	inherited, copied := d.past, past{}
	if d.CopiedFrom != nil {
		copied.bases = d.CopiedFrom.basesOfNext()
	}
	d.rebase(inherited.states(), states, func(item Item) []Basis {
		if d.Asked != nil && d.Asked(item) {
			return copied.basesOf(item)
		}
		return slices.Concat(inherited.basesOf(item), copied.basesOf(item))
	})
}

// rebase gives new bases to each item whose state has changed.
func (d *Draft) rebase(before, after map[Item]string, basesOf func(Item) []Basis) {
	bases := map[Item][]Basis{}
	maps.Copy(bases, d.past.bases)
	for _, states := range []map[Item]string{before, after} {
		for item := range states {
			if before[item] != after[item] {
				bases[item] = basesOf(item)
			}
		}
	}
	d.past.bases = bases
}
