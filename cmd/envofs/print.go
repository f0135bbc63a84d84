package main

import (
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/message"
)

// printLine writes one line of a result to stdout.
func printLine(format string, args ...any) {
	fmt.Println(message.ForTerminal(fmt.Sprintf(format, args...)))
}

// say writes one line of a message to stderr.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "envofs:", message.ForTerminal(fmt.Sprintf(format, args...)))
}

func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// decorated reports whether out may have colour and progress.
func decorated(out *os.File) bool {
	return os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && term.IsTerminal(int(out.Fd()))
}

// levelLabel returns the function that labels the doctor's checks on out.
func levelLabel(out *os.File) func(doctor.Level) string {
	if !decorated(out) {
		return doctor.Level.Label
	}
	colours := map[doctor.Level]int{doctor.OK: 32, doctor.Warn: 33, doctor.Fail: 31}
	return func(level doctor.Level) string {
		return fmt.Sprintf("\x1b[%dm%s\x1b[0m", colours[level], level.Label())
	}
}

// printFindings writes to stderr the checks that are pressing.
func printFindings(report doctor.Report) {
	label := levelLabel(os.Stderr)
	for _, check := range report.Checks {
		if check.Pressing() {
			fmt.Fprint(os.Stderr, check.Format(label(check.Level)))
		}
	}
}

// A progress line shows a transfer on a terminal, once it has proved to be long.
type progress struct {
	verb string

	mu    sync.Mutex
	next  time.Time
	shown bool
}

func newProgress(verb string) *progress {
	return &progress{verb: verb, next: time.Now().Add(500 * time.Millisecond)}
}

// update takes a negative total for one that is not known.
func (p *progress) update(done, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().Before(p.next) {
		return
	}
	if p.next = time.Now().Add(100 * time.Millisecond); !decorated(os.Stderr) {
		return
	}
	line := fmt.Sprintf("%s %.1f", p.verb, float64(done)/1e6)
	if total >= 0 {
		line += fmt.Sprintf(" of %.1f", float64(total)/1e6)
	}
	fmt.Fprintf(os.Stderr, "\r\x1b[K%s MB", line)
	p.shown = true
}

func (p *progress) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shown {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
}
