package members

import (
	"fmt"
	"slices"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
)

// Merge returns a list that includes both l and other. If neither includes the
// other, that is a new one with a new key, since a member whom one has removed may
// hold the key of the other. keepDisputed keeps those that Disputed returns.
func (l *List) Merge(other *List, keys []*crypto.Key, keepDisputed bool) (*List, error) {
	switch {
	case l.Includes(other.ID()):
		return l, nil
	case other.Includes(l.ID()):
		return other, nil
	}
	members := join(l, other, anyChange)
	if keepDisputed {
		members = join(l, other, undisputed(l, other))
	}
	signer := writerOfAll(keys, l.Members, other.Members, members)
	if signer == nil || !l.Related(other) {
		return nil, message.WithHint(fmt.Errorf("the members of %s were changed in two places, and you are not a writer in both", l.Environment),
			"ask %s to merge them with `envofs pack` or `envofs push`", l.AWriter())
	}
	c := &change{after: []ID{l.ID(), other.ID()}}
	// Those who are dropped from the other list are named too, so that a later
	// merge with a continuation of that list does not let them in.
	for _, m := range slices.Concat(l.Members, other.Members) {
		_, stays := find(members, m.Identity)
		differs := slices.Contains(l.Members, m) && !slices.Contains(members, m)
		if (!stays || differs) && !slices.Contains(c.removed, m.Identity) {
			c.removed = append(c.removed, m.Identity)
		}
	}
	for _, m := range members {
		if !slices.Contains(l.Members, m) {
			c.added = append(c.added, m)
		}
	}
	return l.extend(c, signer, nil, other)
}

// Disputed returns the members of one list who were removed from the other by a writer
// whom the first has removed. Nothing shows whether that writer acted in good faith
// before their own removal, or after it, so a person has to decide.
func (l *List) Disputed(other *List) []Member {
	sure := join(l, other, anyChange)
	return slices.DeleteFunc(join(l, other, undisputed(l, other)), func(m Member) bool {
		_, staysAnyway := find(sure, m.Identity)
		return staysAnyway
	})
}

// Contested returns the members of l whom a merge with other would leave out, if other
// was changed by a writer whom l has removed, and who has in turn removed their remover.
// That writer's removals all count in a merge, so these members are not Disputed.
func (l *List) Contested(other *List) []Member {
	out, counts := other.ousted(l, anyChange), undisputed(l, other)
	if !slices.ContainsFunc(other.changesSince(l), func(c *change) bool { return out[c.signer] && counts(c) }) {
		return nil
	}
	merged := join(l, other, anyChange)
	return slices.DeleteFunc(slices.Clone(l.Members), func(m Member) bool {
		_, stays := find(merged, m.Identity)
		return stays
	})
}

// A filter says whether the removals in a change count.
type filter func(*change) bool

func anyChange(*change) bool { return true }

// removals returns those whom a change removes, if it counts.
func (counts filter) removals(c *change) []crypto.Identity {
	if !counts(c) {
		return nil
	}
	return c.removed
}

// undisputed leaves out the changes that a writer signed on one side while the other
// side removed them. Where two have removed each other, both removals count.
func undisputed(a, b *List) filter {
	void := map[ID]bool{}
	for _, sides := range [][2]*List{{a, b}, {b, a}} {
		l, other := sides[0], sides[1]
		doubted := other.ousted(l, anyChange)
		out := l.ousted(other, func(c *change) bool { return !doubted[c.signer] })
		for _, c := range l.changesSince(other) {
			void[c.id] = out[c.signer]
		}
	}
	return func(c *change) bool { return !void[c.id] }
}

// join returns the members after the changes of both lists. Where the two disagree,
// the one that gives less wins.
func join(a, b *List, counts filter) []Member {
	members := a.survivors(b, counts)
	for _, m := range b.survivors(a, counts) {
		if i := slices.IndexFunc(members, func(other Member) bool { return other.Identity == m.Identity }); i < 0 {
			m.Name = freeName(members, m.Name)
			members = append(members, m)
		} else if m.Role == Reader {
			members[i].Role = Reader
		}
	}
	return members
}

func (l *List) survivors(other *List, counts filter) []Member {
	out := l.ousted(other, counts)
	return slices.DeleteFunc(slices.Clone(l.Members), func(m Member) bool { return out[m.Identity] })
}

// ousted returns those whom other has removed since it parted from l, and those whom
// such a member has let into l since.
func (l *List) ousted(other *List, counts filter) map[crypto.Identity]bool {
	return l.oustedBy(other, func(c *change) []crypto.Identity {
		if c.isMerge() && counts(c) {
			return other.newRemovals(c, counts)
		}
		return counts.removals(c)
	})
}

func (l *List) oustedBy(other *List, removals func(*change) []crypto.Identity) map[crypto.Identity]bool {
	out := map[crypto.Identity]bool{}
	for _, c := range other.changesSince(l) {
		for _, identity := range removals(c) {
			out[identity] = true
		}
	}
	for _, c := range l.changesSince(other) {
		for _, m := range c.added {
			out[m.Identity] = out[m.Identity] || out[c.signer]
		}
	}
	return out
}

// newRemovals returns those whom a merge of l's history removes, where that is no repeat of a removal
// on one of its sides, nor follows from one that does not count. Those stay the acts of their own signers.
func (l *List) newRemovals(merge *change, counts filter) []crypto.Identity {
	removed := slices.Clone(merge.removed)
	a, b := l.at(merge.after[0]), l.at(merge.after[1])
	for _, sides := range [][2]*List{{a, b}, {b, a}} {
		one, other := sides[0], sides[1]
		repeated := map[crypto.Identity]bool{}
		for _, c := range other.changesSince(one) {
			for _, identity := range c.removed {
				repeated[identity] = true
			}
		}
		all, counted := one.oustedBy(other, filter(anyChange).removals), one.oustedBy(other, counts.removals)
		removed = slices.DeleteFunc(removed, func(identity crypto.Identity) bool { return repeated[identity] || all[identity] && !counted[identity] })
	}
	return removed
}

// changesSince returns the changes of l that other lacks, in order.
func (l *List) changesSince(other *List) []*change {
	return slices.DeleteFunc(slices.Clone(l.changes), func(c *change) bool { return other.Includes(c.id) })
}

// freeName returns name or, if a member has it, name with a number.
func freeName(members []Member, name string) string {
	free := name
	for n := 2; ; n++ {
		if _, taken := named(members, free); !taken {
			return free
		}
		suffix := fmt.Sprint("-", n)
		free = name[:min(len(name), maxNameLength-len(suffix))] + suffix
	}
}
