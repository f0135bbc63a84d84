package view

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/proc"
)

// A Mode says which of the user's processes may open the files that hold values.
type Mode string

// The modes.
const (
	Guarded Mode = "guarded" // all but what copies a whole tree, and a known agent and its descendants
	Closed  Mode = "closed"  // none
	Open    Mode = "open"    // all
)

// Set makes a Mode a command-line flag.
func (m *Mode) Set(text string) error {
	*m = Mode(text)
	if *m != Guarded && *m != Closed && *m != Open {
		return fmt.Errorf("it must be %s, %s or %s", Guarded, Closed, Open)
	}
	return nil
}

func (m *Mode) String() string { return string(*m) }

// Type names the flag's argument.
func (*Mode) Type() string { return "MODE" }

// A FileClass is a kind of secret file.
type FileClass int

// The classes.
const (
	Values     FileClass = iota // subject to the mode
	Handover                    // the same, but what envofs reads to run a command
	Script                      // the same, but a shell that is no agent's may source it
	Credential                  // an agent's own login, which it has to read
)

var shells = []string{"sh", "ash", "bash", "dash", "zsh", "ksh", "mksh", "busybox"}

// A Guard judges the opens of one mount.
type Guard struct {
	// exempt are agents that do not count as such, because they asked for the mount.
	exempt []proc.ID
	mode   atomic.Pointer[Mode]
	audit  audit
}

// NewGuard returns a Guard that does not count the exempt agents as such.
func NewGuard(mode Mode, exempt []proc.ID) *Guard {
	g := &Guard{exempt: exempt}
	g.SetMode(mode)
	return g
}

// Mode returns the mode that is in force.
func (g *Guard) Mode() Mode { return *g.mode.Load() }

// SetMode applies from the next open on.
func (g *Guard) SetMode(mode Mode) { g.mode.Store(&mode) }

// Admit reports whether caller may open a file, and records the attempt.
func (g *Guard) Admit(caller fs.Caller, file string, class FileClass) bool {
	event := OpenAttempt{Time: time.Now(), UID: caller.UID, File: file}
	ancestry := proc.Ancestry(caller.Thread)
	r := reader{outside: caller.Thread == 0, agents: func() []proc.Process { return agent.Among(ancestry) }}
	if len(ancestry) > 0 {
		event.PID, event.Program = ancestry[0].PID, ancestry[0].Name
		r.program, r.copiesTree = event.Program, copiesTree(ancestry[0])
	}
	event.Refusal = g.refusal(r, class)
	g.audit.add(event)
	return event.Refusal == ""
}

// A reader is what can be told of a process that opens a file.
type reader struct {
	outside    bool   // it is outside the server's pid namespace
	program    string // "" if it cannot be seen
	copiesTree bool
	agents     func() []proc.Process
}

// refusal returns why an open is refused, or "".
func (g *Guard) refusal(r reader, class FileClass) string {
	const isClosed = "the secret files are closed"
	switch {
	case g.Mode() == Open, class == Credential, r.program == proc.Name:
		return ""
	case r.program == "" && class == Handover:
		// It may be envofs: in another pid namespace, or hidden by hidepid since it forbids dumps.
		return ""
	case r.program == "" && !r.outside:
		return "the process cannot be seen in /proc"
	}
	for _, p := range r.agents() {
		if !slices.Contains(g.exempt, p.ID) {
			return fmt.Sprintf("it runs as part of the agent %s (pid %d)", p.Name, p.PID)
		}
	}
	if g.Mode() == Closed && (class != Script || !slices.Contains(shells, r.program)) {
		return isClosed
	}
	if slices.Contains(archivers, r.program) {
		return "an archive would hold the values in plaintext"
	}
	if r.copiesTree {
		return "a copy of the whole directory would hold the values in plaintext"
	}
	return ""
}
