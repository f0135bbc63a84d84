package run

import (
	"os"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/internal/supervise"
)

// A MaskChoice is what the user has said about masking.
type MaskChoice int

// The choices.
const (
	MaskByDefault MaskChoice = iota // where a model or a CI log gets the output
	MaskAlways
	MaskNever
)

// unmasked is the value of agent.CommandVariable where no envofs masks the
// output. Otherwise that has the edition of the values that are masked, and
// then the agents' markers that were set at that point.
const unmasked = "unmasked"

// masking decides what to mask of a command that gets env.
func (choice MaskChoice) masking(items []secret.Item, inherited, env proc.Environment) supervise.Masking {
	switch choice {
	case MaskNever:
		return supervise.Masking{}
	case MaskAlways:
		return supervise.Masking{Stdout: true, Stderr: true, Items: items}
	}
	// Output is masked once, at the outside, so that pipes and files in a command
	// carry exact bytes. What is left is what that masker cannot know.
	if outer, masked := maskedOutside(inherited); masked {
		items = unknownOutside(items, inherited, env)
		if len(items) == 0 || outer == secret.EditionOf(items) {
			return supervise.Masking{}
		}
	}
	m := defaultMasking(agent.StartedUs())
	m.Items = items
	return m
}

// maskedOutside reports whether another envofs masks this one's output, and
// with which edition. An agent in between would see the output first.
func maskedOutside(inherited proc.Environment) (edition string, masked bool) {
	words := strings.Fields(inherited.Get(agent.CommandVariable))
	if len(words) == 0 || words[0] == unmasked {
		return "", false
	}
	isNew := func(marker string) bool { return !slices.Contains(words[1:], marker) }
	return words[0], !slices.ContainsFunc(agent.Markers(inherited), isNew) && agent.BelowEnvofs()
}

// unknownOutside returns the items whose values this process did not inherit,
// or none if the command gets no secret among them.
func unknownOutside(items []secret.Item, inherited, env proc.Environment) []secret.Item {
	had := map[string]bool{}
	for _, variable := range inherited {
		had[variable] = true
	}
	unknown := slices.DeleteFunc(slices.Clone(items), func(item secret.Item) bool { return had[item.Name+"="+string(item.Value)] })
	for _, variable := range env {
		holds := func(item secret.Item) bool {
			return item.Kind == secret.Secret && len(item.Value) > 0 && strings.Contains(variable, string(item.Value))
		}
		if !had[variable] && slices.ContainsFunc(unknown, holds) {
			return unknown
		}
	}
	return nil
}

// defaultMasking masks output that a model or a CI log will receive. A job's
// product has to be exact; an agent, though, often collects a command's output in a file.
func defaultMasking(byAgent bool) supervise.Masking {
	if byAgent || os.Getenv("CI") == "" {
		return supervise.Masking{Stdout: byAgent, Stderr: byAgent}
	}
	return supervise.Masking{Stdout: !stdoutIsProduct(), Stderr: true}
}

// stdoutIsProduct reports whether stdout has a file to itself. One that gets
// stderr too is a log, which is how Jenkins collects every step's output.
func stdoutIsProduct() bool {
	stdout, err := os.Stdout.Stat()
	stderr, _ := os.Stderr.Stat()
	return err == nil && stdout.Mode().IsRegular() && !os.SameFile(stdout, stderr)
}

// announce returns env with word of how its command's output is masked, for the
// hooks and for any envofs inside that command.
func announce(m supervise.Masking, env proc.Environment, inSession bool) proc.Environment {
	switch {
	case m.Stdout && m.Stderr:
		return env.With(agent.CommandVariable, strings.Join(append([]string{secret.EditionOf(m.Items)}, agent.Markers(env)...), " "))
	case inSession && env.Get(agent.CommandVariable) == "":
		return env.With(agent.CommandVariable, unmasked)
	}
	return env
}
