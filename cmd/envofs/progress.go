package main

import (
	"fmt"
	"os"
	"sync"
	"time"
)

// A progress line shows on a terminal that work goes on, once that has proved to be
// long. Nothing may prompt or print until it is cleared.
type progress struct {
	verb    string
	started time.Time

	mu          sync.Mutex
	timer       *time.Timer // nil once the line is cleared
	done, total int64       // of the latest transfer
	shown       bool
}

func newProgress(verb string) *progress {
	p := &progress{verb: verb, started: time.Now()}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(500*time.Millisecond, p.draw)
	return p
}

// update tells of a transfer. It takes a negative total for one that is not known.
func (p *progress) update(done, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done, p.total = done, total
}

func (p *progress) draw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer == nil || !decorated(os.Stderr) {
		return
	}
	line := fmt.Sprintf("%s, %.1f s", p.verb, time.Since(p.started).Seconds())
	switch {
	case p.total < 0:
		line += fmt.Sprintf(", %.1f MB transferred", float64(p.done)/1e6)
	case p.total > 0:
		line += fmt.Sprintf(", %.1f of %.1f MB transferred", float64(p.done)/1e6, float64(p.total)/1e6)
	}
	fmt.Fprint(os.Stderr, "\r\x1b[K", line)
	p.shown = true
	p.timer.Reset(100 * time.Millisecond)
}

func (p *progress) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer == nil {
		return
	}
	p.timer.Stop()
	p.timer = nil
	if p.shown {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
}
