package agent

import (
	"slices"
	"strings"
)

// A Launch is what an agent's options depend on, besides the agent.
type Launch struct {
	// SkillDirs go to an agent that would not find them by itself.
	SkillDirs []string
	// Secrets names those in the agent's own environment.
	Secrets []string
}

// options returns what goes before the agent's own arguments.
func (c call) options(launch Launch) (options []string) {
	h := c.harness
	if c.needsDaemonOff() {
		options = append(options, h.Daemon.Off)
	}
	options = append(options, h.NoSnapshotArgs...)
	for _, name := range launch.Secrets {
		// A shell that reads a hook gets it back, with masking.
		for _, word := range h.WithholdArgs {
			options = append(options, strings.ReplaceAll(word, "NAME", name))
		}
	}
	if h.SkillFlag != "" && (len(c.own) == 0 || !slices.Contains(h.Subcommands, c.own[0])) {
		for _, dir := range launch.SkillDirs {
			options = append(options, h.SkillFlag, dir)
		}
	}
	if len(options) > 0 && c.separate {
		return slices.Insert(options, 0, "--")
	}
	return options
}

// needsDaemonOff reports whether the agent has a daemon, and would accept the
// flag that does without it. A daemon would not have this run's hooks, or would
// keep them for the next.
func (c call) needsDaemonOff() bool {
	daemon := c.harness.Daemon
	if daemon.Off == "" {
		return false
	}
	pastSubcommand := false
	for i, arg := range c.own {
		if arg == "--" {
			break
		}
		word, _, _ := strings.Cut(arg, "=")
		isFlag := strings.HasPrefix(word, "-")
		if word == daemon.Off || slices.Contains(daemon.Unless, word) && (isFlag || !pastSubcommand) {
			return false
		}
		// A word after a flag may be that flag's value.
		pastSubcommand = pastSubcommand || !isFlag && (i == 0 || !strings.HasPrefix(c.own[i-1], "-"))
	}
	return HasDaemon(c.harness, c.program)
}
