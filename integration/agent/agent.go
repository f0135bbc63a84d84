// Package agent runs the real agent CLIs, one turn at a time, against a mock
// model on loopback:
//
//	result := agent.Codex.Run(t, agent.Turn{
//		Dir:    workdir,
//		Home:   home,
//		Script: []agent.Step{agent.Shell("echo hello")},
//	})
//	// result.Outputs[0] holds what Codex told the model that the command printed.
//
// The CLIs are the pinned ones of package.json, which scripts/install-agents
// puts in .tools/agents. They start only where loopback is the one network
// interface, with a cleared environment and made-up tokens.
package agent

import (
	"cmp"
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/envofs/envofs/internal/testenv"
)

// APIKey is the key that an agent sends unless [Turn.NoAPIKey] is set.
const APIKey = "made-up-model-key"

// turnLimit is far above the few seconds that a turn takes on an idle machine.
const turnLimit = 3 * time.Minute

// A Turn is one prompt and the tool calls that follow it. Every field is optional.
type Turn struct {
	Dir    string // the working directory; a new one if empty
	Home   string // HOME, which also holds TMPDIR; a new one if empty
	Model  *Model // a new one if nil
	Script []Step // the tool calls that the model makes, in order

	NoAPIKey bool     // leave the agent to find a login in Home
	Env      []string // NAME=value pairs, which win over the rig's own
	Wrapper  []string // words before the agent's command line, such as envofs run SOURCE --
	Command  []string // words in place of the program's name, such as npx codex
	Args     []string // words after the agent's command line
}

// A Result is what came of a turn.
type Result struct {
	Console  string    // the agent's stdout and stderr
	Requests []Request // all that the model received during the turn
	Outputs  []string  // for each step of the script, what the agent reported to the model
}

// Sent reports whether text is in a header or the body of any request.
func (r Result) Sent(text string) bool {
	return slices.ContainsFunc(r.Requests, func(req Request) bool { return req.Contains(text) })
}

// Run plays a turn. It fails the test unless the agent answers every step of
// the script and exits with status 0.
func (c *CLI) Run(t testing.TB, turn Turn) Result {
	t.Helper()
	result, err := c.Try(t, turn)
	if err != nil {
		t.Fatalf("%s failed: %v\n%s", c.Program, err, result.Console)
	}
	if len(result.Outputs) != len(turn.Script) {
		t.Fatalf("%s answered %d of %d tool calls:\n%s", c.Program, len(result.Outputs), len(turn.Script), result.Console)
	}
	return result
}

// Try plays a turn that may fail, and returns the error of the agent's process.
func (c *CLI) Try(t testing.TB, turn Turn) (Result, error) {
	t.Helper()
	c.Require(t)
	turn.Dir = cmp.Or(turn.Dir, t.TempDir())
	turn.Home = cmp.Or(turn.Home, t.TempDir())
	if turn.Model == nil {
		turn.Model = NewModel(t)
	}
	if turn.Command == nil {
		turn.Command = []string{c.Program}
	}

	// A file, unlike a pipe, does not make Wait outlast the agent's stray children.
	console, err := os.Create(filepath.Join(t.TempDir(), "console"))
	if err != nil {
		t.Fatal(err)
	}
	defer console.Close()

	ctx, cancel := context.WithTimeout(t.Context(), turnLimit)
	defer cancel()
	// env looks the command up in the agent's PATH, where os/exec would use ours.
	cmd := exec.CommandContext(ctx, "env", slices.Concat(turn.Wrapper, turn.Command, c.args, turn.Args)...)
	cmd.Dir = turn.Dir
	cmd.Env = c.prepare(t, turn)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }

	played := turn.Model.begin(c, turn.Script)
	var runErr error
	if c.terminal {
		runErr = runOnTerminal(cmd, console, played)
	} else {
		cmd.Stdout, cmd.Stderr = console, console
		runErr = cmd.Run()
	}
	result := turn.Model.end()

	printed, err := os.ReadFile(console.Name())
	if err != nil {
		t.Fatal(err)
	}
	result.Console = string(printed)
	return result, runErr
}

// Require ends the test, as [testenv.Missing] does, unless the agent can run
// here. Run and Try call it; call it first to spare a costly set-up.
func (c *CLI) Require(t testing.TB) {
	t.Helper()
	if _, err := os.Stat(filepath.Join(Bin(), c.Program)); err != nil {
		testenv.Missing(t, "%s is not installed; scripts/install-agents installs it", c.Program)
	}
	interfaces, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	for _, link := range interfaces {
		if link.Flags&net.FlagLoopback == 0 {
			testenv.Missing(t, "agents run only where loopback is the one network interface, and %s is here", link.Name)
		}
	}
}

// Bin returns the directory of the pinned CLIs.
func Bin() string { return filepath.Join(testenv.Root(), ".tools/agents/node_modules/.bin") }

// prepare writes the agent's settings into its home and returns its whole environment.
func (c *CLI) prepare(t testing.TB, turn Turn) []string {
	t.Helper()
	expand := strings.NewReplacer("$URL", turn.Model.URL, "$DIR", turn.Dir).Replace
	for name, content := range c.files {
		path := filepath.Join(turn.Home, name)
		makeDir(t, filepath.Dir(path))
		if err := os.WriteFile(path, []byte(expand(content)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	// Inside the home, one search covers everything that the agent wrote.
	tmp := filepath.Join(turn.Home, "tmp")
	makeDir(t, tmp)

	env := []string{
		"HOME=" + turn.Home,
		"TMPDIR=" + tmp,
		"PATH=" + Bin() + ":" + os.Getenv("PATH"),
		"SHELL=" + testenv.Program(t, "bash"),
		"LANG=C.UTF-8",
		"TERM=xterm",
		"npm_config_offline=true",
	}
	for _, variable := range c.env {
		env = append(env, expand(variable))
	}
	if !turn.NoAPIKey {
		env = append(env, c.keyVariable+"="+APIKey)
	}
	return slices.Concat(env, turn.Model.ProxyEnv(), turn.Env)
}

func makeDir(t testing.TB, path string) {
	t.Helper()
	if err := os.MkdirAll(path, 0o700); err != nil {
		t.Fatal(err)
	}
}
