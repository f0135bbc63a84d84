package mount

import (
	"errors"
	"syscall"

	"github.com/envofs/envofs/internal/message"
)

// RenewFile is the file below .envo that renews the logins when it is written to.
const RenewFile = "control/renew"

// Renew has the server renew every renewable login now, whatever its expiry.
func (m Mount) Renew() error {
	err := m.trigger(RenewFile)
	if errors.Is(err, syscall.EIO) {
		return message.WithHint(errors.New("a login could not be renewed, or the pack has no renewable one"),
			"`envofs doctor %s` says which, and why", message.ForShell(m.Workdir()))
	}
	return err
}
