// Package login captures provider credentials for a pack, and keeps them fresh
// in a mount.
//
// A refresh token can be spent once, so there must be one spender. A harness is
// served its credential without that token. Every envofs process of the user
// that could spend it shares one record on disk, which is the lock around the
// grant and holds its result, sealed with the pack's key.
//
// Tokens come and go as [crypto.Sealed]. Only a request to an issuer lets one
// reach the Go heap, inside net/http.
package login

import (
	"cmp"
	"errors"
	"os"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/message"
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

	// lastExpires is when the last of its tokens runs out. endless is set if one never does.
	lastExpires time.Time
	endless     bool
}

// Live reports whether the login, or one of those in its file, is usable now or
// can be renewed.
func (l Login) Live(now time.Time) bool {
	return l.Renewable || l.endless || l.Expires.IsZero() || now.Before(l.Expires) || now.Before(l.lastExpires)
}

// Dead reports whether a user's own credential file is certainly of no more use.
// An expired login with a refresh token is not dead, nor is a file that envofs
// does not understand. The error says why no agent could read the file.
func Dead(provider, path string, now time.Time) (bool, error) {
	content, err := readOwnFile(path)
	if errors.Is(err, errOurLink) || errors.Is(err, errTooLarge) {
		_, err = os.Stat(path)
		return false, err
	}
	return parseFile(provider, content).isDead(now), err
}

// CheckLink says why a provider's login must not be linked into the home
// directory, or returns nil. program is the command or the npm package that
// starts that provider's harness; "" stands for the one on PATH.
//
// It may run OpenCode to ask its version, so ask once and keep the answer.
func CheckLink(provider, program string) error {
	// Version 2 is the one that has a daemon.
	if h, _ := harness.Named(provider); provider != "opencode" || !agent.HasDaemon(h, cmp.Or(program, "opencode")) {
		return nil
	}
	return message.WithHint(errors.New("OpenCode 2 would ignore it, or copy it into its database in plaintext and never read it again"),
		"give it an API key with `envofs pack REF --drop-auth opencode --auth openai` (or --auth anthropic), or use OpenCode 1")
}
