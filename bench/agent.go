package main

import (
	"bufio"
	"slices"
	"strings"
	"time"

	"github.com/envofs/envofs/internal/proc"
)

// agentCommand times one shell command as an agent starts it, beside the first
// release's way to mask one.
func (l *lab) agentCommand() {
	table("An agent's shell command (ms)", "Workload", "Values from", "First release's `run --mask -- bash -c true`", "`bash -c true`", "÷ first release",
		"Claude Code's prefix", "`bash -c 'echo hello'`")
	noFUSE := []string{"unshare", "--map-root-user", "--mount", "sh", "-ec", `mount --bind /proc/version /dev/fuse; mount -o remount,bind,ro /dev/fuse; exec "$@"`, "sh"}
	for _, w := range l.named("small", "secrets") {
		before := l.newDir()
		l.run("/", l.released(), "mount", w.bundle, before)
		dir, _ := l.mount(w.bundle)
		for _, way := range []struct {
			name, dir string
			words     []string
		}{
			{"a mount", dir, []string{"envofs", "run", "--agent", "--"}},
			{"`enter`", dir, []string{".envo/enter", "--agent"}},
			{"a sealed file", l.newDir(), slices.Concat(noFUSE, []string{"envofs", "run", w.bundle, "--agent", "--"})},
		} {
			agent, stop := l.startAgent(way.dir, way.words)
			prefix := proc.Environment(agent.env).Get("CLAUDE_CODE_SHELL_PREFIX")
			t := medians(101,
				func() time.Duration { return l.run(before, l.released(), "run", "--mask", "--", "bash", "-c", "true") },
				func() time.Duration { return agent.run(way.dir, "bash", "-c", "true") },
				func() time.Duration { return agent.run(way.dir, prefix, "true") },
				func() time.Duration { return agent.run(way.dir, "bash", "-c", "echo hello") })
			slower := ratio(t[1], t[0])
			if w.name == "small" {
				slower += verdict(t[1].Seconds() <= 1.2*t[0].Seconds(), "at most 1.2×")
			}
			row(w.name, way.name, t[0], t[1], slower, t[2], t[3])
			stop()
		}
		l.down(dir)
		l.down(before)
	}
}

// startAgent has envofs start a stand-in that only waits, and returns the lab
// with that one's environment.
func (l *lab) startAgent(dir string, words []string) (agent *lab, stop func()) {
	cmd := l.command(dir, append(slices.Clone(words), "sh", "-c", `env -0; printf '\1'; exec cat`)...)
	stdin, stdout := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	check(cmd.Start())
	printed := must(bufio.NewReader(stdout).ReadString(1))
	agent = l.with()
	agent.env = strings.Split(strings.TrimSuffix(printed, "\x00\x01"), "\x00")
	return agent, func() {
		check(stdin.Close())
		check(cmd.Wait())
	}
}
