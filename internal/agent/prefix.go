package agent

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/envofs/envofs/harness"
)

// A Prefixed is a script that Claude Code has given its shell prefix to run.
type Prefixed struct {
	// Args run it: through the user's own prefix if there is one, or else in a shell.
	Args []string
	// Shell is set if Args[0] is bash or zsh, which read a hook.
	Shell bool
	// ByModel is false for the command of a hook or an MCP server.
	ByModel bool
}

// AsPrefix tells whether this program, with these arguments after its name, was
// started as a shell prefix.
func AsPrefix(program string, args []string) (p Prefixed, ok bool) {
	for _, h := range harness.All {
		if h.ShellPrefix != "" && len(args) == 1 && os.Getenv(h.ShellPrefix) == program {
			return prefixed(args[0], os.Getenv(ownPrefix+h.ShellPrefix)), true
		}
	}
	return p, false
}

func prefixed(script, own string) Prefixed {
	// Hooks and MCP servers are told the project's directory, and a tool's
	// script ends by saving its own.
	p := Prefixed{ByModel: os.Getenv("CLAUDE_PROJECT_DIR") == "" || strings.Contains(script, "&& pwd -P >|")}
	switch {
	case own != "":
		program, options, hasOptions := strings.Cut(own, " -")
		p.Args = []string{program}
		if hasOptions {
			p.Args = append(p.Args, strings.Fields("-"+options)...)
		}
		p.Args = append(p.Args, script)
	case p.ByModel:
		p.Args, p.Shell = []string{shellFor(script), "-c", "--", script}, true
	default:
		p.Args = []string{"/bin/sh", "-c", "--", script}
	}
	return p
}

// shellFor returns the shell that Claude Code wrote a script for. The script
// starts by sourcing a snapshot that has the shell's name.
func shellFor(script string) string {
	first, _, _ := strings.Cut(script, " && ")
	kinds := []string{"bash", "zsh"}
	for _, kind := range kinds {
		if strings.Contains(first, "/snapshot-"+kind+"-") {
			kinds = []string{kind}
		}
	}
	for _, chosen := range []string{os.Getenv("CLAUDE_CODE_SHELL"), os.Getenv("SHELL")} {
		for _, kind := range kinds {
			if strings.Contains(filepath.Base(chosen), kind) {
				return chosen
			}
		}
	}
	return kinds[0]
}
