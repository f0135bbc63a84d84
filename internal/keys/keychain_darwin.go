package keys

import (
	"context"
	"os/exec"
)

// keychainAnswers reports whether the default keychain is there and unlocked.
func keychainAnswers(ctx context.Context) bool {
	return exec.CommandContext(ctx, "/usr/bin/security", "show-keychain-info").Run() == nil
}
