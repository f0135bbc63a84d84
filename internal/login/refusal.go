package login

import (
	"maps"
	"time"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/proc"
)

// A provider can revoke an access token before it expires, and only the agent
// hears of that. Some agents give it away: they read their login a fixed number
// of times as they start, and again only after the provider has answered 401.

// minAgeForRefusal limits how often a token is renewed because it seems to have
// been refused, in case another version of the agent reads more often.
const minAgeForRefusal = time.Hour

// A reader is an agent's process that has opened a login.
type reader struct {
	opens int
	given uint64 // the sum of the content at its last open
}

// agentOf returns the process of a thread, if that is an agent whose reads of a
// provider's login can show a refusal. Otherwise it returns zero.
func agentOf(thread int, provider harness.Provider) proc.ID {
	if provider.ReadsAtStart == 0 {
		return proc.ID{}
	}
	ancestry := proc.Ancestry(thread)
	if len(ancestry) == 0 || !agent.IsHarness(ancestry[0]) {
		return proc.ID{}
	}
	return ancestry[0].ID
}

// noteOpen counts an agent's open. If the agent is past its start and has come
// back for the very tokens that it holds, they are taken as refused.
func (k *Keeper) noteOpen(agent proc.ID, provider harness.Provider) {
	k.mu.Lock()
	defer k.mu.Unlock()
	before, known := k.readers[agent]
	if !known {
		maps.DeleteFunc(k.readers, func(id proc.ID, _ reader) bool { return !id.Alive() })
	}
	content := k.contentSum(provider.Name)
	k.readers[agent] = reader{before.opens + 1, content}
	if before.opens < provider.ReadsAtStart || before.given != content {
		return
	}
	for _, r := range k.renewersOf(provider.Name) {
		if time.Since(r.tokens.issued) > minAgeForRefusal {
			r.refused = r.tokens.access
		}
	}
}
