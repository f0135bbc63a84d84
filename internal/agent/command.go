package agent

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/envofs/envofs/harness"
)

// A Command is a command line, with the places at which it starts an agent.
type Command struct {
	args  []string
	calls []call
	// scriptAt is the index of the argument that a shell runs, or 0.
	scriptAt int
	script   script
}

// A call is one place at which a command line starts an agent.
type call struct {
	harness harness.Harness
	// program is the word that names the agent: a command or an npm package.
	program string
	// own are the agent's own arguments. Ours go before them, at an index of
	// the command line or an offset in its script.
	own []string
	at  int
	// separate is set if ours must follow a "--", or npm would take them.
	separate bool
}

// Find looks for agents in a command line: by name or path, behind wrappers and
// package runners, and anywhere in the script of `sh -c`.
func Find(args []string) Command {
	c := Command{args: args}
	if found, ok := findCall(args, resolve); ok {
		c.calls = []call{found}
		return c
	}
	c.scriptAt = scriptAt(args)
	if c.scriptAt > 0 {
		c.script = parseScript(args[c.scriptAt], 0)
		c.calls = c.script.allCalls()
	}
	return c
}

// Script returns the script that c has a shell run, or "".
func (c Command) Script() string { return c.script.text }

// Args returns the command line, with the options that each agent needs under envofs.
func (c Command) Args(launch Launch) []string {
	args := slices.Clone(c.args)
	switch {
	case c.scriptAt > 0:
		args[c.scriptAt] = c.script.withOptions(launch)
	case len(c.calls) > 0:
		args = slices.Insert(args, c.calls[0].at, c.calls[0].options(launch)...)
	}
	return args
}

// Harnesses returns the agents that c starts.
func (c Command) Harnesses() (found []harness.Harness) {
	for _, call := range c.calls {
		if !slices.ContainsFunc(found, func(h harness.Harness) bool { return h.Name == call.harness.Name }) {
			found = append(found, call.harness)
		}
	}
	return found
}

// Program returns the command or npm package with which c starts a harness, or "".
func (c Command) Program(harness string) string {
	for _, call := range c.calls {
		if call.harness.Name == harness {
			return call.program
		}
	}
	return ""
}

// findCall looks for an agent in the words of one command. resolve gives the
// file that a command's name leads to.
func findCall(words []string, resolve func(name string) string) (c call, found bool) {
	runner := afterWrappers(words)
	at, packaged := afterPackageRunner(words, runner)
	if !packaged && at+1 < len(words) && isInterpreter(words[at]) {
		at++
	}
	if at >= len(words) {
		return c, false
	}
	c = call{program: words[at], at: at + 1}
	c.harness, found = harnessOf(c.program, packaged, resolve)
	// npm takes the options before "--" for its own, wherever they stand.
	if filepath.Base(words[runner]) == "npm" && !slices.Contains(words[runner:at], "--") {
		if c.at < len(words) && words[c.at] == "--" {
			c.at++
		} else {
			c.separate = true
		}
	}
	c.own = words[c.at:]
	return c, found
}

// harnessOf returns the harness that a command or, after a package runner, a package starts.
func harnessOf(program string, packaged bool, resolve func(name string) string) (harness.Harness, bool) {
	if !packaged {
		if h, found := harness.ByCommand(program); found {
			return h, true
		}
		return harness.ByProgram(resolve(program))
	}
	name, _ := cutVersion(program)
	if h, found := harness.ByPackage(name); found || strings.HasPrefix(name, "@") {
		return h, found
	}
	return harness.ByProgram(name) // as in `npx -p PACKAGE NAME`
}

// resolve follows a command's name through PATH and symlinks.
func resolve(name string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		return ""
	}
	path, _ = filepath.EvalSymlinks(path)
	return path
}

// wrappers are commands that run the rest of their arguments.
var wrappers = []string{
	"command", "exec", "env", "time", "timeout", "nice", "ionice", "chrt", "taskset", "nohup", "setsid", "stdbuf", "flock",
	"caffeinate", "systemd-inhibit", "strace", "unshare", "firejail",
}

// afterWrappers skips commands such as `timeout 600`, with their options and values.
func afterWrappers(words []string) (at int) {
	for at < len(words) && slices.Contains(wrappers, filepath.Base(words[at])) {
		for at++; at < len(words) && !isCommand(words[at]); at++ {
			switch words[at] {
			case "-u", "--unset": // the name of a variable could be that of a command
				at++
			case "-v", "-V":
				if words[at-1] == "command" { // which then only looks the rest up
					return len(words)
				}
			}
		}
	}
	return at
}

// isCommand tells the command that a wrapper runs from the wrapper's own arguments.
func isCommand(word string) bool {
	if strings.HasPrefix(word, "-") || strings.Contains(word, "=") {
		return false
	}
	_, isAgent := harness.ByCommand(word)
	return isAgent || slices.Contains(wrappers, word) || resolve(word) != ""
}

// afterPackageRunner skips npx or one of its like, with its options.
func afterPackageRunner(words []string, at int) (next int, found bool) {
	for _, runner := range [][]string{
		{"npx"}, {"bunx"}, {"pnpx"}, {"bun", "x"}, {"npm", "exec"}, {"npm", "x"}, {"pnpm", "dlx"}, {"pnpm", "exec"}, {"yarn", "dlx"},
	} {
		next = at + len(runner)
		if next > len(words) || filepath.Base(words[at]) != runner[0] || !slices.Equal(words[at+1:next], runner[1:]) {
			continue
		}
		for ; next < len(words) && strings.HasPrefix(words[next], "-"); next++ {
			if slices.Contains([]string{"-p", "--package", "--registry", "--cache", "--prefix", "-w", "--workspace"}, words[next]) {
				next++
			}
		}
		return next, true
	}
	return at, false
}

// cutVersion splits "@scope/name@1.2" into "@scope/name" and "1.2".
func cutVersion(spec string) (name, version string) {
	if at := strings.LastIndexByte(spec, '@'); at > 0 {
		return spec[:at], spec[at+1:]
	}
	return spec, ""
}
