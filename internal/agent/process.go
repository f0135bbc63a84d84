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

// BelowEnvofs reports whether an envofs process is nearer above this one than any agent.
func BelowEnvofs() bool {
	for _, p := range proc.Ancestry(os.Getppid()) {
		if p.Name == proc.Name {
			return true
		}
		if IsHarness(p) {
			return false
		}
	}
	return true // it has left its output to one in the background, or /proc shows nothing
}

// Markers names the agents' markers that are set in an environment.
func Markers(environ proc.Environment) (names []string) {
	for _, variable := range environ {
		if name, value, _ := strings.Cut(variable, "="); value != "" && isMarker(name) {
			names = append(names, name)
		}
	}
	return names
}

func marked(environ proc.Environment) bool { return len(Markers(environ)) > 0 }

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
