// Package doctor says what an environment lacks and how to get it. One Report
// serves the command, .envo/doctor and .envo/doctor.json.
package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/message"
)

// A Level is how a check came out.
type Level string

// The levels. Only Fail makes a report not OK.
const (
	OK   Level = "ok"
	Warn Level = "warn"
	Fail Level = "fail"
)

// A Check is one finding.
type Check struct {
	ID      string `json:"id"`
	Level   Level  `json:"level"`
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
}

// A Report holds names, never values.
type Report struct {
	OK      bool    `json:"ok"`
	Subject string  `json:"subject"`
	Checks  []Check `json:"checks"`
}

// add records a finding, and returns it for the caller to give a fix.
func (r *Report) add(level Level, id, format string, args ...any) *Check {
	r.OK = r.OK && level != Fail
	r.Checks = append(r.Checks, Check{ID: id, Level: level, Message: fmt.Sprintf(format, args...)})
	return &r.Checks[len(r.Checks)-1]
}

// AddError records err and its hint as a finding.
func (r *Report) AddError(level Level, id string, err error) {
	r.add(level, id, "%v", err).Hint = message.HintOf(err)
}

// addList records a problem that some names have, unless there are none.
func (r *Report) addList(level Level, id string, names []string, problem, fix string) {
	if len(names) > 0 {
		r.add(level, id, "%s: %s", problem, message.Some(names)).Hint = fix
	}
}

func (c *Check) fix(format string, args ...any) { c.Hint = fmt.Sprintf(format, args...) }

// Pressing reports whether a command that mounts should mention the check. The
// warnings listed here are shown only by the doctor itself.
func (c Check) Pressing() bool {
	return c.Level != OK && !slices.Contains([]string{shellValues, dockerValues, dynamicBuild, plaintextKey}, c.ID)
}

// credentialPrefix starts the findings about a credential that the pack itself lacks.
const credentialPrefix = "the credential of "

// InContainer returns the findings that hold wherever the view is bound. An
// expired login is only a warning there, since a command may not need it.
func (r Report) InContainer() Report {
	inside := Report{OK: true, Subject: r.Subject}
	for _, c := range r.Checks {
		switch {
		case c.ID == "required-key", c.ID == "provider" && strings.HasPrefix(c.Message, credentialPrefix):
			inside.OK = inside.OK && c.Level != Fail
		case c.ID == "expiry" && c.Level != OK, c.ID == "undeliverable":
			c.Level = Warn
		default:
			continue
		}
		inside.Checks = append(inside.Checks, c)
	}
	return inside
}

// Format returns the check for a terminal. label stands for its level.
func (c Check) Format(label string) string {
	text := label + "  " + message.ForTerminal(c.Message) + "\n"
	if c.Hint != "" {
		text += "      fix: " + message.ForTerminal(c.Hint) + "\n"
	}
	return text
}

// Label is the level as a report shows it, at a fixed width.
func (l Level) Label() string { return map[Level]string{OK: "ok  ", Warn: "warn", Fail: "FAIL"}[l] }

// Format returns the report for a terminal. label may add colour to Level.Label.
func (r Report) Format(label func(Level) string) string {
	var text strings.Builder
	verdict := "ready"
	if !r.OK {
		verdict = "not ready"
	}
	fmt.Fprintf(&text, "%s: %s\n", message.ForTerminal(r.Subject), verdict)
	for _, check := range r.Checks {
		text.WriteString(check.Format(label(check.Level)))
	}
	return text.String()
}
