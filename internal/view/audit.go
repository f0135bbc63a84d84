package view

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/envofs/envofs/internal/bound"
	"github.com/envofs/envofs/internal/broker"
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
	// uses are kept apart, or a busy client would push the opens out.
	uses []auditLine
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

// RecordUse notes that the broker, which has that pid, was sent a bound secret's stand-in.
func (g *Guard) RecordUse(pid int, use broker.Use) {
	line := auditLine{use.Time, pid, uint32(os.Geteuid()), "broker", use.Name + " " + use.Host, strconv.Itoa(use.Status)}
	g.audit.Lock()
	defer g.audit.Unlock()
	g.audit.uses = append(g.audit.uses[max(0, len(g.audit.uses)-bound.UsesKept+1):], line)
}

type auditLine struct {
	time                      time.Time
	pid                       int
	uid                       uint32
	program, subject, outcome string
}

// Audit returns the latest opens and uses, oldest first, one to a line with tabs
// between the fields.
func (g *Guard) Audit() []byte {
	g.audit.Lock()
	defer g.audit.Unlock()
	lines := slices.Clone(g.audit.uses)
	for _, e := range g.audit.events {
		outcome := "allowed"
		if e.Refusal != "" {
			outcome = "refused"
		}
		lines = append(lines, auditLine{e.Time, e.PID, e.UID, e.Program, e.File, outcome})
	}
	slices.SortStableFunc(lines, func(a, b auditLine) int { return a.time.Compare(b.time) })
	text := []byte("time\tpid\tuid\tprogram\tfile\toutcome\n")
	for _, l := range lines {
		text = fmt.Appendf(text, "%s\t%d\t%d\t%s\t%s\t%s\n",
			l.time.UTC().Format(time.RFC3339), l.pid, l.uid, message.ForTerminal(l.program), message.ForTerminal(l.subject), l.outcome)
	}
	return text
}
