package login

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
)

// A grantRequest says how a login may be renewed.
type grantRequest struct {
	issuer *issuer
	// refused is an access token that is to be replaced even if it is not due.
	refused crypto.Sealed
	// target is where the harness looks for this login.
	target string
	// writeBack is the user's own file, if that is to be given the new tokens.
	writeBack string
}

// renew returns the latest successors of known, and asks the issuer for new
// ones if those are due. On failure it returns the latest that it found.
//
// New tokens exist only in memory, so they come with the record still locked:
// the caller saves them, and then calls unlock. Otherwise unlock is nil.
func (r record) renew(ctx context.Context, known tokenSet, request grantRequest) (_ tokenSet, unlock func(), err error) {
	unlock, err = r.lock(ctx)
	if err != nil {
		return known, nil, err
	}
	latest, err := r.latest(known)
	if err != nil || !latest.isDue() && !latest.hasAccess(request.refused) {
		unlock()
		return latest, nil, err
	}
	granted, err := r.grant(latest, request)
	if err != nil {
		unlock()
		return latest, nil, err
	}
	return granted, unlock, nil
}

// grant spends the refresh token of old, once it is clear that this logs no one
// out and that the result can be saved.
func (r record) grant(old tokenSet, request grantRequest) (tokenSet, error) {
	if err := checkNotShared(old.refresh, request.target, request.writeBack); err != nil {
		return old, err
	}
	if err := checkWritable(r.path); err != nil {
		return old, unwritable(err)
	}
	if request.writeBack != "" {
		if err := checkWritable(request.writeBack); err != nil {
			return old, message.WithHint(fmt.Errorf("a new token could not be written back: %w", err),
				"make %s writable", message.ForTerminal(filepath.Dir(request.writeBack)))
		}
	}
	granted, err := request.issuer.refresh(old)
	if errors.Is(err, errRejected) {
		return old, message.WithHint(err, "log in again and make a new pack; one login can be renewed from one machine only")
	}
	return granted, message.WithHint(err, "check this machine's network and proxy settings")
}
