package login

import (
	"cmp"
	"errors"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/message"
)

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
