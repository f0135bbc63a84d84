// Package login captures provider credentials for a pack, and keeps them fresh
// in a mount.
//
// A refresh token can be spent once, so there must be one spender. A harness is
// served its credential without that token. Every envofs process of the user
// that could spend it shares one record on disk, which is the lock around the
// grant and holds its result, sealed with the pack's key.
package login

import (
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/oauth"
)

// A Login is a file-kind credential as a mount serves it.
type Login struct {
	Provider, TargetPath string
	// Content lacks every refresh token that is known to be good for one use.
	Content crypto.Sealed
	// Expires is when the first of its access tokens runs out, or zero if that is unknown.
	Expires time.Time
	// Renewable is set if envofs holds a refresh token that it may spend.
	Renewable bool
	// Problem is why the last renewal failed or was refused, with a hint.
	Problem error

	// A file may hold more than the token that expires first.
	lastExpires time.Time
	endless     bool
}

// Live reports whether the login, or one of those in its file, is usable now or
// can be renewed.
func (l Login) Live(now time.Time) bool {
	return l.Renewable || l.endless || l.Expires.IsZero() || now.Before(l.Expires) || now.Before(l.lastExpires)
}

// Dead reports whether content, a user's own credential file, is certainly of no
// more use. An expired login with a refresh token is not dead, nor is a file
// that envofs does not understand.
func Dead(provider string, content []byte, now time.Time) bool {
	return oauth.Parse(provider, crypto.Seal(content)).Dead(now)
}

// margin is how long before its expiry a token is renewed. Harnesses try it
// themselves in the last five minutes.
const margin = 15 * time.Minute

// dueAt returns when tokens that expire should be renewed. Short-lived ones are
// used for half of their life, or they would be due as soon as they came.
func dueAt(t oauth.Tokens) time.Time {
	return t.Expires.Add(-min(margin, t.Expires.Sub(t.Issued)/2))
}

func isDue(t oauth.Tokens) bool { return !t.Expires.IsZero() && !time.Now().Before(dueAt(t)) }

func canRenew(e oauth.Entry) bool { return e.Issuer != nil && e.Refresh.Len() > 0 }
