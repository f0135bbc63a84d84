package agent

import (
	"encoding/json"
	"maps"

	"github.com/envofs/envofs/internal/message"
)

// A Step is one tool call of the model's, which each agent gets in its own vocabulary.
type Step struct {
	call   func(c *CLI, prompt string) call
	before func()
	more   map[string]any // further arguments of the call
}

// A call is a tool and its argument.
type call struct {
	tool
	argument string
}

// A request is a call as the model makes it.
type request struct {
	call
	more map[string]any
}

func (r request) input() string {
	arguments := map[string]any{r.parameter: r.argument}
	maps.Copy(arguments, r.more)
	input, _ := json.Marshal(arguments)
	return string(input)
}

// With returns the step with a second argument for its tool, unless value is "".
func (s Step) With(parameter string, value any) Step {
	if value != "" {
		s.more = map[string]any{parameter: value}
	}
	return s
}

// Shell runs a command with the agent's shell tool.
func Shell(command string) Step {
	return Step{call: func(c *CLI, _ string) call { return call{c.shell, command} }}
}

// Read opens an absolute path with the agent's own read tool. Codex has none, and runs cat.
func Read(path string) Step {
	return Step{call: func(c *CLI, _ string) call { return c.readCall(path) }}
}

// Skill loads a skill as a model would: by name, or from the path that the
// agent's prompt gives for it. So it finds only a skill that the agent found.
func Skill(name string) Step {
	return Step{call: func(c *CLI, prompt string) call {
		if c.skill == (tool{}) {
			return c.readCall(c.skillPath(prompt, name))
		}
		return call{c.skill, name}
	}}
}

// After returns the step with f to run first, while the agent waits for the
// model's answer. f runs on a goroutine of the model's, so it must not call t.Fatal.
func (s Step) After(f func()) Step {
	s.before = f
	return s
}

func (c *CLI) readCall(path string) call {
	if c.read == (tool{}) {
		return call{c.shell, "cat " + message.ForShell(path)}
	}
	return call{c.read, path}
}
