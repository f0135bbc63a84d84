package members

import (
	"crypto/sha256"
	"slices"

	"github.com/envofs/envofs/crypto"
)

// A Statement is the hash of what the signature of a version covers.
type Statement [sha256.Size]byte

// Keeps reports whether each writer who has removed a signer, since l parted from other, had this
// version of theirs. The word of one who is no writer any more does not count: they may be the signer's second key.
func (l *List) Keeps(version Statement, signer crypto.Identity, other *List) bool {
	text := encode(version[:])
	removals := slices.DeleteFunc(l.changesSince(other), func(c *change) bool { return c.isMerge() || !slices.Contains(c.removed, signer) })
	return len(removals) > 0 && !slices.ContainsFunc(removals, func(c *change) bool {
		return !slices.Contains(c.kept, text) || !hasWriter(l.Members, c.signer)
	})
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
