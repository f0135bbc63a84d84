package members

import (
	"slices"

	"github.com/envofs/envofs/crypto"
)

// Known is the latest lists that someone has seen under one environment's name. There
// are several while changes that were made at one time are not merged, and where a
// trust line has named a list with another first change.
type Known []*List

// With returns k with next in the place of the lists that it includes.
func (k Known) With(next *List) Known {
	if slices.ContainsFunc(k, func(l *List) bool { return l.Includes(next.ID()) }) {
		return k
	}
	isPassed := func(l *List) bool { return next.Includes(l.ID()) }
	at := slices.IndexFunc(k, isPassed)
	if at < 0 {
		at = len(k)
	}
	return slices.Insert(slices.DeleteFunc(slices.Clone(k), isPassed), at, next)
}

// Binding returns the lists that a version has to answer to. Those are the relatives
// of the first one that was seen, unless k or offered has the list that a trust line
// names. Then they are the relatives of that, less any that a writer has continued
// whom it had removed.
func (k Known) Binding(trust string, offered ...*List) Known {
	if len(k) == 0 {
		return nil
	}
	candidates := slices.Concat(k, offered)
	i := slices.IndexFunc(candidates, func(l *List) bool { return l.Meets(trust) })
	anchor := candidates[max(i, 0)]
	return slices.DeleteFunc(slices.Clone(k), func(l *List) bool {
		return !l.Related(anchor) || i >= 0 && !l.Meets(trust) && anchor.atTrust(trust).Disowns(l)
	})
}

// atTrust returns the list that a trust line names, which l Meets.
func (l *List) atTrust(trust string) *List {
	id, _ := ParseID(trust)
	return l.at(id)
}

// at returns a list that l includes. It has no text and no key.
func (l *List) at(id ID) *List {
	earlier := &List{Environment: l.Environment, Members: l.membersAt(l.byID[id]), byID: map[ID]*change{id: l.byID[id]}}
	for _, c := range slices.Backward(l.changes) {
		if earlier.Includes(c.id) {
			earlier.changes = append(earlier.changes, c)
			for _, parent := range c.after {
				earlier.byID[parent] = l.byID[parent]
			}
		}
	}
	slices.Reverse(earlier.changes)
	return earlier
}

// Disowns reports whether other was changed, since the two parted, by a writer whom l has removed.
func (l *List) Disowns(other *List) bool {
	out := other.ousted(l, anyChange)
	return slices.ContainsFunc(other.changesSince(l), func(c *change) bool { return out[c.signer] })
}

// Accepts reports whether someone who knows l may take a version that comes with a
// Related list, and is signed by a writer of that. This holds unless l has taken
// that writer's right away, or the right of whoever let them in.
func (l *List) Accepts(other *List, signer crypto.Identity) bool {
	return other.Includes(l.ID()) || hasWriter(join(l, other, anyChange), signer)
}

// Ousts reports whether an accepted list is one of the latest, and the signer of an
// earlier version is no writer by any of them. What they signed then binds no one.
func (k Known) Ousts(accepted *List, signer crypto.Identity) bool {
	if hasWriter(accepted.Members, signer) {
		return false
	}
	return !slices.ContainsFunc(k, func(l *List) bool {
		isLater := l.ID() != accepted.ID() && l.Includes(accepted.ID())
		return isLater || hasWriter(join(l, accepted, anyChange), signer)
	})
}

// IncludedIn reports whether l has every change of k. A nil l has none.
func (k Known) IncludedIn(l *List) bool {
	return !slices.ContainsFunc(k, func(known *List) bool { return l == nil || !l.Includes(known.ID()) })
}

// WritersRemovedSince returns the names of those who were writers in the list that a
// trust line names, and are none now. By that line alone, they still are.
func (l *List) WritersRemovedSince(trust string) (names []string) {
	if !l.Meets(trust) {
		return nil
	}
	for _, m := range l.atTrust(trust).Members {
		if m.Role == Writer && !hasWriter(l.Members, m.Identity) {
			names = append(names, m.Name)
		}
	}
	return names
}
