package agent

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/proc"
)

const sessionVariable = "ENVOFS_RUN"

// A Session is one run of an agent under envofs. It travels in the agent's
// environment, and holds names and paths but no value.
type Session struct {
	// The values are in the View (the .envo of a mount) or else in the Locker.
	View   string `json:"view,omitempty"`
	Locker string `json:"locker,omitempty"`
	// Dir is the workdir that a Locker stands in for.
	Dir string `json:"dir,omitempty"`
	// Hooks, if set, holds the hooks in place of the View's own directory.
	Hooks string `json:"hooks,omitempty"`

	// Only and Assignments are what --only and --env ask for, for every command.
	Only        []string `json:"only"`
	Assignments []string `json:"env,omitempty"`
	// Kept are the variables of --keep, which the commands inherit from the agent.
	Kept []string `json:"kept,omitempty"`
	// Launcher is a digest of the script that starts the agent, if one does.
	Launcher string `json:"launcher,omitempty"`
}

// CurrentSession returns the session that this process is part of, or nil.
func CurrentSession() (*Session, error) {
	text := os.Getenv(sessionVariable)
	if text == "" {
		return nil, nil
	}
	session := new(Session)
	if json.Unmarshal([]byte(text), session) != nil {
		return nil, message.WithHint(errors.New(sessionVariable+" is not as envofs set it"), "start the agent again")
	}
	return session, nil
}

// RejoinSession takes back the session of the nearest agent above this process.
// Codex, for one, gives an MCP server almost none of its environment.
func RejoinSession() {
	if os.Getenv(sessionVariable) != "" {
		return
	}
	for _, p := range proc.Ancestry(os.Getppid()) {
		if !IsHarness(p) {
			continue
		}
		environ := p.Environ(func(name string) bool { return name == sessionVariable || name == LockerKeyVariable })
		for _, variable := range environ {
			name, value, _ := strings.Cut(variable, "=")
			_ = os.Setenv(name, value) // it came from an environment, so it is valid
		}
		if len(environ) > 0 {
			return
		}
	}
}

// Start returns env as the environment of the session's agents, which c starts
// with args, as Command.Args has made them.
func (s Session) Start(env proc.Environment, c Command, args []string) proc.Environment {
	if c.scriptAt > 0 {
		s.Launcher = digest(args[c.scriptAt])
	}
	if s.View != "" {
		s.Hooks = lastingHooks()
	}
	text, _ := json.Marshal(s) // strings cannot fail
	env = env.Without(CommandVariable, programVariable).With(sessionVariable, string(text))
	if slices.ContainsFunc(c.Harnesses(), func(h harness.Harness) bool { return h.SavesVariables }) {
		return env // without the program, inherited hooks are off too
	}
	for _, h := range harness.All {
		// The hooks leave a shell with this marker to the prefix, so one that is
		// only inherited would turn them off.
		if h.ShellPrefix != "" && !slices.ContainsFunc(c.Harnesses(), func(other harness.Harness) bool { return other.Name == h.Name }) {
			env = env.Without(h.Markers...)
		}
	}
	return s.Hook(env)
}

// Launches reports whether script is the one that starts the session's agent,
// and so is no command of the agent's.
func (s Session) Launches(script string) bool {
	return s.Launcher != "" && s.Launcher == digest(script)
}

func digest(script string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(script)))
}

func (s Session) hooksDir() string {
	return cmp.Or(s.Hooks, filepath.Join(cmp.Or(s.View, s.Locker), HooksDir))
}
