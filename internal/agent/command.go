package agent

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/quote"
)

// A Command is a command line, with the places at which it starts an agent.
type Command struct {
	args []string
	// script is the index of the argument that a shell runs, or 0.
	script int
	calls  []call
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
	} else if c.script = scriptAt(args); c.script > 0 {
		c.calls = callsInScript(args[c.script])
	}
	return c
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

// Script returns the script that c has a shell run, or "".
func (c Command) Script() string {
	if c.script == 0 {
		return ""
	}
	return c.args[c.script]
}

// Args returns the command line, with the options that each agent needs under
// envofs. skillDirs go to an agent that would not find them by itself.
func (c Command) Args(skillDirs ...string) []string {
	args := slices.Clone(c.args)
	for _, call := range slices.Backward(c.calls) {
		options := call.options(skillDirs)
		if len(options) > 0 && call.separate {
			options = slices.Insert(options, 0, "--")
		}
		if c.script == 0 {
			return slices.Insert(args, call.at, options...)
		}
		script := args[c.script]
		inserted := ""
		for _, option := range options {
			inserted += " " + quote.Shell(option)
		}
		args[c.script] = script[:call.at] + inserted + script[call.at:]
	}
	return args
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
	if packaged {
		name, _ := cutVersion(c.program)
		if c.harness, found = harness.ByPackage(name); !found && !strings.HasPrefix(name, "@") {
			c.harness, found = harness.ByProgram(name)
		}
	} else if c.harness, found = harness.ByCommand(c.program); !found {
		c.harness, found = harness.ByProgram(resolve(c.program))
	}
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

// resolve follows a command's name through PATH and symlinks.
func resolve(name string) string {
	path, _ := exec.LookPath(name)
	path, _ = filepath.EvalSymlinks(path)
	return path
}

// afterWrappers skips commands such as `timeout 600` that run the rest.
func afterWrappers(words []string) (at int) {
	wrappers := []string{"env", "exec", "nice", "nohup", "time", "timeout", "setsid", "stdbuf", "caffeinate"}
	for at < len(words) && slices.Contains(wrappers, filepath.Base(words[at])) {
		for at++; at < len(words); at++ {
			word := words[at]
			if slices.Contains([]string{"-u", "-C", "-s"}, word) { // these take a value
				at++
			} else if strings.IndexAny(word, "-0123456789") != 0 && !strings.Contains(word, "=") {
				break
			}
		}
	}
	return at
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
