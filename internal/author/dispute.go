package author

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/members"
)

// A Ruling settles what a writer did while another removed them.
type Ruling string

// The rulings.
const (
	KeepDisputed   Ruling = "keep"
	RemoveDisputed Ruling = "remove" // for members
	DropDisputed   Ruling = "drop"   // for changes
)

// Rulings are a person's answers. Without one, a merge that needs it stops.
type Rulings struct {
	// Members is for those whom that writer removed.
	Members Ruling
	// Changes is for the content that another writer has taken over from them.
	Changes Ruling
}

// A dispute keeps a removed writer's changes out of the next version, where they come by
// way of a writer who had not heard of the removal.
type dispute struct {
	// lists are those that the next version's members are made from.
	lists  members.Known
	ruling Ruling
	// tips are the versions at hand.
	tips []*Base
	note noter
}

// doubts returns those of all tips.
func (c dispute) doubts() pack.Doubts {
	doubts := pack.Doubts{}
	for _, tip := range c.tips {
		maps.Copy(doubts, tip.pack.Doubts(c.lists))
	}
	return doubts
}

// judge returns a tip that was made with knowledge of each removal that casts doubt on b, or nil.
func (c dispute) judge(b *Base, doubts pack.Doubts) *Base {
	for _, tip := range c.tips {
		if tip.pack.Members == nil {
			continue
		}
		known := b.pack.Doubts(members.Known{tip.pack.Members})
		maps.DeleteFunc(known, func(basis pack.Basis, _ members.Member) bool { return doubts[basis] == members.Member{} })
		if len(known) == len(doubts) {
			return tip
		}
	}
	return nil
}

// vet applies the ruling to d, which is a draft of b, or fails if that needs one. overrides
// is set if b's content is to replace that of the tips, and not to be merged with it.
func (c dispute) vet(b *Base, d *pack.Draft, overrides bool) error {
	doubts := b.pack.Doubts(c.lists)
	if len(doubts) == 0 {
		return nil
	}
	defer d.Settle(doubts)
	b.doubted = c.ruling != KeepDisputed
	cause := fmt.Sprintf("%v has content from a version by %s, whose remover did not have that version", b, doubts.Signers())
	judge := c.judge(b, doubts)
	if judge == nil && c.ruling == KeepDisputed {
		c.note("%s; all of it is kept", cause)
		return nil
	}
	if judge == nil {
		return message.WithHint(fmt.Errorf("%s, and no version with the removal is at hand to compare it with", cause),
			"ask the remover to publish again, and name that registry with --registry or that file with --bundle; `--disputed-changes keep` takes the content unseen")
	}
	sound := judge.pack.Next()
	items := d.Disputed(sound, doubts, overrides)
	switch {
	case len(items) == 0:
	case c.ruling == "":
		return message.WithHint(fmt.Errorf("%s; these may be from it, and differ from %v: %s", cause, judge, allOf(items)),
			"add `--disputed-changes drop` to leave those as they are in v%d, or `--disputed-changes keep` to take them; every later change is kept", judge.PackVersion)
	case c.ruling == KeepDisputed:
		c.note("these may be from %s, and are kept: %s", doubts.Signers(), allOf(items))
		return nil
	default:
		c.note("these may be from %s, and are left as they are in %v: %s", doubts.Signers(), judge, allOf(items))
	}
	// Where a removed writer may have set either side, the two are left to clash.
	contested := sound.Disputed(d, judge.pack.Doubts(c.lists), overrides)
	d.Revert(slices.DeleteFunc(items, func(item pack.Item) bool { return !overrides && slices.Contains(contested, item) }), sound)
	return nil
}

// allOf cuts no list short, since the item that matters could be put behind many others.
func allOf(items []pack.Item) string {
	var names []string
	for _, item := range items {
		names = append(names, item.String())
	}
	return strings.Join(names, ", ")
}
