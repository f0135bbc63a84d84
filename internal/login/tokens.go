package login

import (
	"time"

	"github.com/envofs/envofs/crypto"
)

// margin is how long before its expiry a token is renewed. Harnesses try it
// themselves in the last five minutes.
const margin = 15 * time.Minute

// A tokenSet is what an issuer grants. Any part may be absent.
type tokenSet struct {
	access, refresh, id crypto.Sealed
	// expires is when access stops working.
	expires time.Time

	// The rest is known only if envofs obtained the set itself.
	issued time.Time
	// replaced is the access token before this one, which may work for a while yet.
	replaced crypto.Sealed
	// spent is the refresh token that was exchanged for this set. No record keeps it.
	spent crypto.Sealed
}

// isUsable reports whether the access token works at that time, as far as is known.
func (t tokenSet) isUsable(now time.Time) bool {
	return t.access.Len() > 0 && (t.expires.IsZero() || now.Before(t.expires))
}

// dueAt returns when a set that expires should be renewed. A short-lived one is
// used for half of its life, or it would be due as soon as it came.
func (t tokenSet) dueAt() time.Time {
	return t.expires.Add(-min(margin, t.expires.Sub(t.issued)/2))
}

func (t tokenSet) isDue() bool { return !t.expires.IsZero() && !time.Now().Before(t.dueAt()) }

func (t tokenSet) hasAccess(token crypto.Sealed) bool {
	return token.Len() > 0 && token.Sum() == t.access.Sum()
}
