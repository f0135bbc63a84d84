package view

import (
	"fmt"
	"sync"
	"time"

	"github.com/envofs/envofs/internal/message"
)

const auditLength = 256

// An OpenAttempt is one attempt to open a secret file.
type OpenAttempt struct {
	Time    time.Time
	PID     int // 0 if the process cannot be seen
	UID     uint32
	Program string
	File    string
	Refusal string // empty if the open was allowed
}

type audit struct {
	sync.Mutex
	events      []OpenAttempt
	lastRefused OpenAttempt // outlives its place in events
}

func (a *audit) add(event OpenAttempt) {
	a.Lock()
	defer a.Unlock()
	a.events = append(a.events[max(0, len(a.events)-auditLength+1):], event)
	if event.Refusal != "" {
		a.lastRefused = event
	}
}

// LastRefused returns the latest open that was refused.
func (g *Guard) LastRefused() (event OpenAttempt, ok bool) {
	g.audit.Lock()
	defer g.audit.Unlock()
	return g.audit.lastRefused, g.audit.lastRefused.Refusal != ""
}

// Audit returns the latest attempts, oldest first, one to a line with tabs
// between the fields.
func (g *Guard) Audit() []byte {
	g.audit.Lock()
	defer g.audit.Unlock()
	text := []byte("time\tpid\tuid\tprogram\tfile\toutcome\n")
	for _, e := range g.audit.events {
		outcome := "allowed"
		if e.Refusal != "" {
			outcome = "refused"
		}
		text = fmt.Appendf(text, "%s\t%d\t%d\t%s\t%s\t%s\n",
			e.Time.UTC().Format(time.RFC3339), e.PID, e.UID, message.ForTerminal(e.Program), message.ForTerminal(e.File), outcome)
	}
	return text
}
