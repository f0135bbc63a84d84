package author

import (
	"fmt"
	"maps"
	"slices"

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
// way of a writer who had not heard of the removal. The zero one lets everything through.
type dispute struct {
	// members are those of the next version, and lists are what they were merged from.
	members *members.List
	lists   members.Known
	ruling  Ruling
	// tips are the versions at hand.
	tips []*Base
	note noter
}

func (s signing) dispute(ruling Ruling, tips []*Base, note noter) dispute {
	return dispute{s.merged, s.sides, ruling, tips, note}
}

// doubtsOf leaves out those whose signer stays a writer, as by `--disputed keep`.
func (c dispute) doubtsOf(b *Base) pack.Doubts {
	doubts := b.pack.Doubts(c.lists)
	maps.DeleteFunc(doubts, func(_ pack.Basis, former members.Member) bool {
		now, _ := c.members.Find(former.Identity)
		return now.Role == members.Writer
	})
	return doubts
}

// A doubt is what stands against one version.
type doubt struct {
	base   *Base
	doubts pack.Doubts
	// judge is a tip that was made with knowledge of each of those removals, or nil.
	judge *Base
}

func (c dispute) doubtOf(b *Base) doubt {
	found := doubt{base: b, doubts: c.doubtsOf(b)}
	if len(found.doubts) == 0 {
		return found
	}
	for _, tip := range c.tips {
		if tip.pack.Members == nil {
			continue
		}
		known := b.pack.Doubts(members.Known{tip.pack.Members})
		maps.DeleteFunc(known, func(basis pack.Basis, _ members.Member) bool { return found.doubts[basis] == members.Member{} })
		if len(known) == len(found.doubts) {
			found.judge = tip
			break
		}
	}
	return found
}

// stands is false if there is none, or the version is known to be older than the removals.
func (d doubt) stands() bool {
	judgeVouches := d.judge != nil && !d.judge.doubted && d.judge.pack.Version.VouchesFor(d.base.pack.Version)
	return len(d.doubts) > 0 && !d.base.vouched && !judgeVouches
}

func (d doubt) String() string {
	return fmt.Sprintf("%v may have changes that %s made after being removed", d.base, d.doubts.Signers())
}

// vet applies the ruling to d, which is a draft of b, or fails if that needs one. overrides
// is set if b's content is to replace that of the tips, and not to be merged with it.
func (c dispute) vet(b *Base, d *pack.Draft, overrides bool) error {
	if c.members == nil {
		return nil
	}
	doubt := c.doubtOf(b)
	switch {
	case !doubt.stands():
		b.doubted = false
	case doubt.judge != nil:
		b.doubted = c.ruling != KeepDisputed
		return c.compare(doubt, d, overrides)
	case c.ruling == KeepDisputed:
		b.doubted = false
		c.note("%v; all of it is kept", doubt)
	default:
		return message.WithHint(fmt.Errorf("%v, and no version with the removal is at hand to compare it with", doubt),
			"name the registry that has one with --registry, or its file with --bundle; the remover may have to publish it again. `--disputed-changes keep` takes the content unseen")
	}
	return nil
}

// compare is vet with a judge.
func (c dispute) compare(doubt doubt, d *pack.Draft, overrides bool) error {
	doubts, judge := doubt.doubts, doubt.judge
	sound := judge.pack.Next()
	items := d.Disputed(sound, doubts, overrides)
	var setBack []pack.Item
	if !overrides {
		setBack = d.SetBack(sound, doubts)
	}
	if len(items)+len(setBack) > 0 && c.ruling == "" {
		return message.WithHint(fmt.Errorf("%v: %s", doubt, message.All(slices.Concat(items, setBack))),
			"add `--disputed-changes drop` to leave those as they are in %v, or `--disputed-changes keep` to take them; every later change is kept", judge)
	}
	if len(setBack) > 0 {
		c.note("%s may have undone a change of these, which its author can bring back with `envofs pack %v --from %[2]v@N --only NAME`: %s",
			doubts.Signers(), doubt.base.pack.Manifest.Ref(), message.All(setBack))
	}
	switch {
	case len(items) > 0 && c.ruling == KeepDisputed:
		c.note("these may be from %s, and are kept: %s", doubts.Signers(), message.All(items))
		return nil
	case len(items) > 0:
		c.note("these may be from %s, and are left as they are in %v: %s", doubts.Signers(), judge, message.All(items))
	}
	// Where a removed writer may have set either side, the two are left to clash.
	if !overrides {
		contested := sound.Disputed(d, c.doubtsOf(judge), overrides)
		items = slices.DeleteFunc(items, func(item pack.Item) bool { return slices.Contains(contested, item) })
	}
	d.Revert(items, sound)
	return nil
}

// close notes which ancestors came in with the dispute, in a draft that follows all tips.
func (c dispute) close(d *pack.Draft) {
	for _, tip := range c.tips {
		if judge := c.doubtOf(tip).judge; judge != nil {
			d.Unvouch(tip.pack.Version, judge.pack.Version)
		}
	}
}
