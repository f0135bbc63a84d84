package login

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/pack"
)

// A renewer decides when one OAuth login of a mount is renewed. Each open arms
// it for one renewal, so a mount whose agent has left falls idle.
type renewer struct {
	keeper *Keeper
	record record
	auth   pack.Auth
	name   string
	issuer *issuer

	// The keeper's lock guards the rest.
	tokens tokenSet
	// refused is an access token that must be replaced whatever its expiry.
	refused crypto.Sealed
	problem error
	armed   bool
	timer   *time.Timer
	renewal *Renewal // the one in progress
	pause   time.Duration
	retryAt time.Time
	// unlock is set while the tokens are in memory only. The record stays locked
	// until they are saved, since the refresh token in it is spent.
	unlock func()
}

func newRenewer(k *Keeper, record record, auth pack.Auth, e entry) *renewer {
	r := &renewer{keeper: k, record: record, auth: auth, name: e.name, issuer: e.issuer}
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

// force starts a renewal now, even of a token that the issuer has rejected, and returns it.
func (r *renewer) force() *Renewal {
	r.armed = true
	r.refused = r.tokens.access
	r.problem, r.retryAt = nil, time.Time{}
	r.check()
	return r.renewal
}

func (r *renewer) isUnsaved() bool { return r.unlock != nil }

func (r *renewer) isServed() bool { return slices.Contains(r.keeper.renewersOf(r.auth.Provider), r) }

// isBarred reports a problem that waiting will not solve.
func (r *renewer) isBarred() bool {
	return slices.ContainsFunc([]error{errRejected, errSpentElsewhere, errUnknownFormat, errShared},
		func(bar error) bool { return errors.Is(r.problem, bar) })
}

// next returns when the next renewal should start, if one should.
func (r *renewer) next() (start time.Time, wanted bool) {
	switch {
	case r.isUnsaved():
		return r.retryAt, true
	case !r.armed || !r.isServed():
		return time.Time{}, false
	case r.tokens.hasAccess(r.refused):
		return r.retryAt, true
	case r.tokens.expires.IsZero():
		return time.Time{}, false
	case r.tokens.dueAt().After(r.retryAt):
		return r.tokens.dueAt(), true
	}
	return r.retryAt, true
}

// check offers a renewal if it is time for one, and otherwise sets the timer.
// It goes by the wall clock, because timers stand still while a machine sleeps.
func (r *renewer) check() {
	k := r.keeper
	start, wanted := r.next()
	if !wanted || r.renewal != nil || k.closing.Err() != nil {
		return
	}
	if wait := time.Until(start); wait > 0 {
		r.timer.Reset(wait)
		return
	}
	renewal := &Renewal{renewer: r, ended: make(chan struct{}), overdue: time.Now().Add(k.patience)}
	r.renewal = renewal
	go func() {
		select {
		case k.due <- renewal:
		case <-k.closing.Done():
		}
	}()
}
