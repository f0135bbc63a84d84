package guard

import (
	"fmt"
	"sync"
	"time"

	"github.com/envofs/envofs/internal/quote"
)

const auditLength = 256

// An Event is one attempt to open a secret file.
type Event struct {
	Time    time.Time
	PID     int // 0 if the process cannot be seen
	UID     uint32
	Program string
	File    string
	Refusal string // empty if the open was allowed
}

type audit struct {
	sync.Mutex
	events      []Event
	lastRefused Event // outlives its place in events
}

func (a *audit) add(event Event) {
	a.Lock()
	defer a.Unlock()
	a.events = append(a.events[max(0, len(a.events)-auditLength+1):], event)
	if event.Refusal != "" {
		a.lastRefused = event
	}
}

// LastRefused returns the latest open that was refused.
func (g *Guard) LastRefused() (event Event, ok bool) {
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
			e.Time.UTC().Format(time.RFC3339), e.PID, e.UID, quote.Terminal(e.Program), quote.Terminal(e.File), outcome)
	}
	return text
}
