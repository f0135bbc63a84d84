package mount

import (
	"errors"
	"os"
	"syscall"

	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/quote"
)

// RenewFile is the file below .envo that renews the logins when it is written to.
const RenewFile = "control/renew"

// Renew has the server renew every renewable login now, whatever its expiry.
func (m Mount) Renew() error {
	// Unlike the write, this gives up on a server that was stopped.
	if _, err := m.Status(); err != nil {
		return err
	}
	err := os.WriteFile(m.path(RenewFile), []byte("1\n"), 0)
	if errors.Is(err, syscall.EIO) {
		return hint.With(errors.New("a login could not be renewed, or the pack has no renewable one"),
			"`envofs doctor %s` says which, and why", quote.Shell(m.Workdir()))
	}
	return m.explain(err)
}
