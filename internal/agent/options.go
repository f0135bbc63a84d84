package agent

import (
	"slices"
	"strings"
)

// options returns what goes before the agent's own arguments.
func (c call) options(skillDirs []string) (options []string) {
	if c.needsDaemonOff() {
		options = append(options, c.harness.Daemon.Off)
	}
	options = append(options, c.harness.NoSnapshotArgs...)
	if c.harness.SkillFlag != "" && (len(c.own) == 0 || !slices.Contains(c.harness.Subcommands, c.own[0])) {
		for _, dir := range skillDirs {
			options = append(options, c.harness.SkillFlag, dir)
		}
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
