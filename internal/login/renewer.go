package login

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/envofs/envofs/internal/oauth"
	"github.com/envofs/envofs/internal/quote"
	"github.com/envofs/envofs/pack"
)

// The pause after a failure starts at minPause and doubles.
const (
	minPause = 2 * time.Second
	maxPause = 5 * time.Minute
)

// A renewer keeps one OAuth login fresh. Each open buys one renewal, so a mount
// whose agent has left falls idle.
type renewer struct {
	keeper *Keeper
	record record
	auth   pack.Auth
	name   string
	issuer *oauth.Issuer

	// The keeper's lock guards the rest.
	tokens  oauth.Tokens
	problem error
	armed   bool
	timer   *time.Timer
	attempt *attempt // the one in progress
	pause   time.Duration
	retryAt time.Time
	// release is set while tokens are in memory only. The record stays locked
	// until they are saved, since what it holds is spent.
	release func()
}

// An attempt is a renewal in progress.
type attempt struct {
	done chan struct{}
	// overdue is when opens stop waiting for it.
	overdue time.Time
}

// wait returns once the attempt has ended or is overdue, or at the deadline.
func (a *attempt) wait(deadline time.Time) {
	select {
	case <-a.done:
	case <-time.After(min(time.Until(deadline), time.Until(a.overdue))):
	}
}

func newRenewer(k *Keeper, record record, auth pack.Auth, e oauth.Entry) *renewer {
	r := &renewer{keeper: k, record: record, auth: auth, name: e.Name, issuer: e.Issuer}
	r.timer = time.AfterFunc(math.MaxInt64, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		r.check()
	})
	return r
}

func (r *renewer) arm() {
	r.armed = true
	r.timer.Reset(0)
}

func (r *renewer) isServed() bool { return slices.Contains(r.keeper.renewersOf(r.auth.Provider), r) }

// isBarred reports a problem that waiting will not solve.
func (r *renewer) isBarred() bool {
	return slices.ContainsFunc([]error{oauth.ErrRejected, errSpentElsewhere, errUnknownFormat, errShared},
		func(bar error) bool { return errors.Is(r.problem, bar) })
}

// check starts an attempt if it is time for one, and otherwise sets the timer.
// It goes by the wall clock, because timers stand still while a machine sleeps.
func (r *renewer) check() {
	unsaved := r.release != nil
	wanted := r.armed && r.isServed() && !r.tokens.Expires.IsZero()
	if r.attempt != nil || r.keeper.closing.Err() != nil || !wanted && !unsaved {
		return
	}
	wait := time.Until(r.retryAt)
	if !unsaved {
		wait = max(wait, time.Until(dueAt(r.tokens)))
	}
	if wait > 0 {
		r.timer.Reset(wait)
		return
	}
	r.attempt = &attempt{make(chan struct{}), time.Now().Add(r.keeper.patience)}
	r.keeper.attempts.Go(r.run)
}

// run is one attempt.
func (r *renewer) run() {
	k := r.keeper
	k.lookForNewer()

	k.mu.Lock()
	tokens, problem, release, served := r.tokens, r.problem, r.release, r.isServed()
	k.mu.Unlock()
	switch {
	case release != nil:
		release, problem = r.save(tokens, release)
	case served && !errors.Is(problem, oauth.ErrRejected):
		tokens, release, problem = r.renew(tokens)
	}

	k.mu.Lock()
	r.tokens, r.problem, r.release = tokens, problem, release
	for _, f := range k.files {
		f.render()
	}
	k.mu.Unlock()
	if k.closing.Err() == nil {
		k.hooks.Changed()
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	close(r.attempt.done)
	r.attempt = nil
	if problem == nil {
		r.armed, r.pause, r.retryAt = false, 0, time.Time{}
		return
	}
	// Past the expiry, only another open is a reason to try again.
	r.armed = tokens.Usable(time.Now())
	r.pause = min(max(2*r.pause, minPause), maxPause)
	r.retryAt = time.Now().Add(r.pause).Round(0)
	r.check()
}

// lookForNewer gives the mount's source part of an open's patience. A source
// that is slow or down must not hold up a renewal.
func (k *Keeper) lookForNewer() {
	looked := make(chan struct{})
	go func() {
		defer close(looked)
		k.hooks.LookForNewer()
	}()
	select {
	case <-looked:
	case <-k.closing.Done():
	case <-time.After(k.patience / 2):
	}
}

// renew returns the successors of tokens: from the record if another process
// was first, and otherwise from the issuer. It never returns less than it got.
func (r *renewer) renew(tokens oauth.Tokens) (_ oauth.Tokens, release func(), err error) {
	unlock, err := r.record.lock(r.keeper.closing)
	if err != nil {
		return tokens, nil, err
	}
	tokens, granted, err := r.grantIfDue(tokens)
	if granted {
		release, err = r.save(tokens, unlock)
	} else {
		unlock()
	}
	return tokens, release, err
}

func (r *renewer) grantIfDue(tokens oauth.Tokens) (_ oauth.Tokens, granted bool, err error) {
	if tokens, err = r.record.latest(tokens); err != nil || !isDue(tokens) {
		return tokens, false, err
	}
	if err := checkNotShared(tokens.Refresh, r.auth.TargetPath, ""); err != nil {
		return tokens, false, err
	}
	tokens, err = r.record.grant(r.issuer, tokens)
	return tokens, err == nil, err
}

// save seals tokens and unlocks the record, or hands unlock back.
func (r *renewer) save(tokens oauth.Tokens, unlock func()) (release func(), err error) {
	if err := r.record.save(tokens); err != nil {
		return unlock, fmt.Errorf("it was renewed, but will be lost with this mount, because %w", err)
	}
	unlock()
	return nil, nil
}

// inEntry says which of a file's logins err is about.
func inEntry(name string, err error) error {
	if name == "" {
		return err
	}
	return fmt.Errorf("%s: %w", quote.Terminal(name), err)
}
