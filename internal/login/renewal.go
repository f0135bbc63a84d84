package login

import (
	"errors"
	"fmt"
	"time"

	"github.com/envofs/envofs/crypto"
)

// The pause after a failure starts at minPause and doubles.
const (
	minPause = 2 * time.Second
	maxPause = 5 * time.Minute
)

// A Renewal is one attempt to renew a login. Its mount starts to look for a
// newer pack, calls Run, shows the Keeper's logins anew, and calls End.
type Renewal struct {
	renewer *renewer
	ended   chan struct{}
	// overdue is when opens stop waiting for it.
	overdue time.Time
	problem error
}

// Run renews the login, unless a newer pack has replaced it. It first waits for
// looked to be closed, but not long: a slow source must not hold up a renewal.
func (n *Renewal) Run(looked <-chan struct{}) {
	r, k := n.renewer, n.renewer.keeper
	k.mu.Lock()
	if k.closing.Err() != nil {
		k.mu.Unlock()
		return
	}
	k.running.Add(1)
	defer k.running.Done()
	briefly := time.After(k.patience / 2)
	k.mu.Unlock()
	select {
	case <-looked:
	case <-k.closing.Done():
	case <-briefly:
	}

	k.mu.Lock()
	tokens, problem, unlock := r.tokens, r.problem, r.unlock
	wanted := r.isServed() && !errors.Is(problem, errRejected)
	request := grantRequest{issuer: r.issuer, refused: r.refused, target: r.auth.TargetPath}
	k.mu.Unlock()

	if wanted && unlock == nil {
		tokens, unlock, problem = r.record.renew(k.closing, tokens, request)
	}
	if unlock != nil {
		problem = r.record.save(tokens)
		if problem == nil {
			unlock()
			unlock = nil
		} else {
			problem = fmt.Errorf("it was renewed, but will be lost with this mount, because %w", problem)
		}
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	r.tokens, r.problem, r.unlock = tokens, problem, unlock
	n.problem = problem
	for _, f := range k.files {
		f.render()
	}
}

// End lets the opens that wait for the renewal go on, and plans the next try if it failed.
func (n *Renewal) End() {
	r := n.renewer
	r.keeper.mu.Lock()
	defer r.keeper.mu.Unlock()
	close(n.ended)
	r.renewal = nil
	if n.problem == nil {
		r.armed, r.refused = false, crypto.Sealed{}
		r.pause, r.retryAt = 0, time.Time{}
		return
	}
	// Past the expiry, only another open is a reason to try again.
	r.armed = r.tokens.isUsable(time.Now())
	r.pause = min(max(2*r.pause, minPause), maxPause)
	r.retryAt = time.Now().Add(r.pause).Round(0) // Round drops the monotonic clock
	r.check()
}

// wait returns once the renewal has ended or is overdue, or at the deadline.
func (n *Renewal) wait(deadline time.Time) {
	select {
	case <-n.ended:
	case <-time.After(min(time.Until(deadline), time.Until(n.overdue))):
	}
}
