package members

import (
	"fmt"
	"slices"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
)

// Merge returns a list that includes both l and other, which must be Related. If
// neither includes the other, that is a new one with a new key, since a member whom
// one has removed may hold the key of the other.
func (l *List) Merge(other *List, keys []*crypto.Key) (*List, error) {
	switch {
	case l.Includes(other.ID()):
		return l, nil
	case other.Includes(l.ID()):
		return other, nil
	}
	members := join(l, other)
	signer := writerOfAll(keys, l.Members, other.Members, members)
	if signer == nil {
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

// Latest returns those among lists and next that no other includes. If next is not
// Related to them, it is left out.
func Latest(lists []*List, next *List) []*List {
	if slices.ContainsFunc(lists, func(l *List) bool { return l.Includes(next.ID()) || !l.Related(next) }) {
		return lists
	}
	others := slices.DeleteFunc(slices.Clone(lists), func(l *List) bool { return next.Includes(l.ID()) })
	return append(others, next)
}

// Accepts reports whether someone who knows l may take a version that comes with a
// Related list, and is signed by a writer of that. This holds unless l has taken
// that writer's right away, or the right of whoever let them in.
func (l *List) Accepts(other *List, signer crypto.Identity) bool {
	return other.Includes(l.ID()) || hasWriter(join(l, other), signer)
}

// join returns the members after the changes of both lists. Where the two disagree,
// the one that gives less wins.
func join(a, b *List) []Member {
	members := a.survivors(b)
	for _, m := range b.survivors(a) {
		if i := slices.IndexFunc(members, func(other Member) bool { return other.Identity == m.Identity }); i < 0 {
			m.Name = freeName(members, m.Name)
			members = append(members, m)
		} else if m.Role == Reader {
			members[i].Role = Reader
		}
	}
	return members
}

// survivors returns the members of l, less those whom other has removed since the
// two parted, and less those whom such a member has let into l since.
func (l *List) survivors(other *List) []Member {
	out := map[crypto.Identity]bool{}
	for _, c := range other.changesSince(l) {
		for _, identity := range c.removed {
			out[identity] = true
		}
	}
	for _, c := range l.changesSince(other) {
		for _, m := range c.added {
			out[m.Identity] = out[m.Identity] || out[c.signer]
		}
	}
	return slices.DeleteFunc(slices.Clone(l.Members), func(m Member) bool { return out[m.Identity] })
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
