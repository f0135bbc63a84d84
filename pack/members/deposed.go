package members

import (
	"crypto/sha256"
	"slices"
)

// A Statement is the hash of what the signature of a version covers.
type Statement [sha256.Size]byte

// Keeps reports whether someone who removed a writer had this version of theirs. The word
// of a remover who is no writer any more does not count: they may be that writer's second key.
func (l *List) Keeps(version Statement) bool {
	text := encode(version[:])
	return slices.ContainsFunc(l.changes, func(c *change) bool { return slices.Contains(c.kept, text) && hasWriter(l.Members, c.signer) })
}

// Deposed returns the present and former writers of other whom l has removed since the two
// parted, and those whom they have let in since.
func (l *List) Deposed(other *List) (writers []Member) {
	out := other.ousted(l, anyChange)
	for _, c := range other.changes {
		for _, m := range c.added {
			if m.Role == Writer && out[m.Identity] && !hasWriter(l.Members, m.Identity) {
				writers = append(writers, m)
			}
		}
	}
	return writers
}

// Meddlers returns those of Deposed who have changed other since the two parted.
func (l *List) Meddlers(other *List) []Member {
	changes := other.changesSince(l)
	return slices.DeleteFunc(l.Deposed(other), func(m Member) bool {
		return !slices.ContainsFunc(changes, func(c *change) bool { return c.signer == m.Identity })
	})
}
