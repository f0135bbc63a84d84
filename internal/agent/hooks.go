package agent

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/proc"
)

// ShellCommand is the hidden command of envofs that the hooks call, as in
// `envofs _shell /bin/bash OPTION... -c -- SCRIPT`.
const ShellCommand = "_shell"

// The variables that envofs and the hooks share.
const (
	// CommandVariable is set inside a command that envofs has given its values.
	CommandVariable = "ENVOFS_COMMAND"
	// startedVariable tells a hook that envofs itself started this shell.
	startedVariable = "ENVOFS_STARTED"
	programVariable = "ENVOFS_PROGRAM"
	// ownPrefix goes before the name of a variable that a hook has taken over,
	// to keep the user's value of it.
	ownPrefix = "ENVOFS_OWN_"
)

// enterName is the name of this program where a view serves it.
const enterName = "enter"

// HooksDir holds the HookFiles, in a view or a locker.
const HooksDir = "secrets/hooks"

const bashHook, zshHookDir = "envofs.bash", "envofs.zsh"

var (
	//go:embed hook.bash
	bashText string
	//go:embed hook.zsh
	zshText string
)

// HookFiles returns the text of each hook by its path below HooksDir. None holds a value or a path.
func HookFiles() map[string]string {
	var markers string
	var processes []string
	for _, h := range harness.All {
		switch {
		case h.ShellPrefix != "":
			markers += "${" + h.Markers[0] + "-}"
		case !h.SavesVariables:
			processes = append(processes, h.Processes...)
		}
	}
	fill := strings.NewReplacer("@PREFIX_MARKERS@", markers, "@PROCESSES@", strings.Join(processes, " "), "@SHELL_COMMAND@", ShellCommand)
	return map[string]string{
		bashHook:                fill.Replace(bashText),
		zshHookDir + "/.zshenv": fill.Replace(zshText),
	}
}

// lastingHooks returns a directory with the HookFiles that outlasts any view, or "".
// A shell passes over a missing hook in silence, where envofs says that the view is gone.
func lastingHooks() string {
	if filepath.Base(proc.Program()) == enterName {
		return "" // the program goes with the view too
	}
	files := HookFiles()
	dir := filepath.Join(disk.StateDir(), "hooks", digest(fmt.Sprint(files))) // each release has its own
	for name, text := range files {
		path := filepath.Join(dir, name)
		if there, _ := os.ReadFile(path); string(there) == text {
			continue
		}
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || disk.Replace(path, []byte(text), 0o600) != nil {
			return ""
		}
	}
	return dir
}

// Hook returns env with the variables that lead shells to envofs. The user's
// own values of them are kept, and still take effect.
func (s Session) Hook(env proc.Environment) proc.Environment {
	take := func(name, ours string, hooked bool) {
		if own := env.Get(name); own == "" {
			env = env.Without(ownPrefix + name)
		} else if !hooked {
			env = env.With(ownPrefix+name, own)
		}
		env = env.With(name, ours)
	}
	dir := s.hooksDir()
	// bash expands this one as if it stood in double quotes.
	escaped := strings.NewReplacer(`\`, `\\`, `$`, `\$`, "`", "\\`", `"`, `\"`).Replace(dir)
	take("BASH_ENV", escaped+"/"+bashHook, filepath.Base(env.Get("BASH_ENV")) == bashHook)
	take("ZDOTDIR", dir+"/"+zshHookDir, filepath.Base(env.Get("ZDOTDIR")) == zshHookDir)
	program := env.Get(programVariable)
	if program == "" {
		program = prefixProgram()
	}
	for _, h := range harness.All {
		if h.ShellPrefix != "" {
			take(h.ShellPrefix, program, isEnvofs(env.Get(h.ShellPrefix), program))
		}
	}
	// An outermost bash whose stdin is a socket takes itself for rshd's, and reads no hook.
	if level, _ := strconv.Atoi(env.Get("SHLVL")); level < 1 {
		env = env.With("SHLVL", "1")
	}
	return env.With(programVariable, program)
}

func isEnvofs(prefix, program string) bool {
	return prefix == program || slices.Contains([]string{proc.Name, enterName}, filepath.Base(prefix))
}

// prefixProgram returns a path of this program that can be a shell prefix.
// Claude Code would take what follows " -" in one for options.
func prefixProgram() string {
	program := proc.Program()
	if !strings.Contains(program, " -") {
		return program
	}
	dir, err := os.MkdirTemp(runtimeDir(), "envofs-link-")
	link := filepath.Join(dir, filepath.Base(program))
	if err != nil || os.Symlink(program, link) != nil {
		return program
	}
	return link
}

// KeepHook returns the script with which zsh starts the session's agent. A login
// or interactive zsh needs the user's own ZDOTDIR, and this takes it back afterwards.
func (s Session) KeepHook(shell, script string) string {
	if !strings.Contains(filepath.Base(shell), "zsh") {
		return script
	}
	return "export ZDOTDIR=" + message.ForShell(filepath.Join(s.hooksDir(), zshHookDir)) + "; " + script
}

// ForOwnShell returns env for a shell that envofs starts in a hook's place, and
// that the hook must not hand over again.
func ForOwnShell(env proc.Environment) proc.Environment {
	if env.Get(startedVariable) != "" {
		return env
	}
	return env.With(startedVariable, "1")
}
