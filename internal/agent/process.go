package agent

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/proc"
)

// StartedUs reports whether this process runs on an agent's behalf.
func StartedUs() bool {
	return marked(os.Environ()) || slices.ContainsFunc(proc.Ancestry(os.Getppid()), IsHarness)
}

// Among returns the agents that a process belongs to, given its ancestry.
func Among(ancestry []proc.Process) []proc.Process {
	var agents []proc.Process
	for _, p := range proc.WithLeaders(ancestry) {
		if IsHarness(p) {
			agents = append(agents, p)
		}
	}
	if len(agents) > 0 || len(ancestry) == 0 || !marked(ancestry[0].Environ(isMarker)) {
		return agents
	}
	// The agent is then whichever process set the marker: the first without it.
	for _, p := range ancestry[1:] {
		if p.Name != proc.Name && !marked(p.Environ(isMarker)) {
			return []proc.Process{p}
		}
	}
	return ancestry[len(ancestry)-1:]
}

// marked reports whether an environment is that of an agent's command.
func marked(environ proc.Environment) bool {
	return slices.ContainsFunc(environ, func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		return value != "" && isMarker(name)
	})
}

func isMarker(name string) bool { return name == sessionVariable || harness.IsMarker(name) }

// IsHarness reports whether a process is an agent itself. It goes by its name,
// its executable, and the script that it runs if it is an interpreter.
func IsHarness(p proc.Process) bool {
	if isProgram(p.Name) {
		return true
	}
	executable := p.Executable()
	if executable != "" && !isInterpreter(executable) {
		return isProgram(executable)
	}
	// The executable of a process that forbids dumps cannot be seen.
	words := p.Words(2)
	return len(words) > 0 && isProgram(words[0]) || len(words) > 1 && isInterpreter(words[0]) && isProgram(words[1])
}

func isProgram(program string) bool {
	_, known := harness.ByProgram(program)
	return known
}

func isInterpreter(program string) bool {
	name := strings.TrimRight(path.Base(program), "0123456789.")
	return slices.Contains([]string{"node", "nodejs", "bun", "python"}, name)
}
