// Envofs mounts an ENVO-PACK as a read-only view that is served from memory.
//
// This package holds flags, help and printing. root.go lists the commands.
package main

import (
	"os"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/run"
)

func init() { proc.TakeName() }

func main() {
	if err := crypto.ForbidDumps(); err != nil {
		os.Exit(int(report(err)))
	}
	if isMountHelper(os.Args[0]) {
		os.Exit(mountHelper(os.Args[1:]))
	}
	os.Exit(int(report(start(os.Args[0], os.Args[1:]))))
}

// start tells the roles of this program apart. A shell's hook, a shell prefix and
// .envo/enter run before each of an agent's commands, so they build no command tree.
func start(program string, args []string) error {
	if optional(args) == agent.ShellCommand {
		return conclude(run.Hooked(args[1:], reporter{}))
	}
	if prefixed, ok := agent.AsPrefix(program, args); ok && !isCommand(args[0]) {
		return conclude(run.Prefixed(prefixed, reporter{}))
	}
	if isEnter(program) {
		return enter(args)
	}
	return execute(args)
}

func report(err error) cli.ExitStatus { return cli.Report(proc.Name, err) }
