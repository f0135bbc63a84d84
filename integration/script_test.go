package integration

import (
	"errors"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestScripts runs the terminal transcripts in testdata/script. Besides the
// usual commands they have "exits N PROGRAM ARG…", which is exec with that status.
func TestScripts(t *testing.T) {
	u := newUser(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", WorkdirRoot: u.Root, RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			for _, variable := range u.Env {
				name, value, _ := strings.Cut(variable, "=")
				env.Setenv(name, value)
			}
			env.Setenv("HOME", env.WorkDir+"/home")
			env.Defer(func() { unmountBelow(t, env.WorkDir) })
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

func exits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits N PROGRAM ARG…")
	}
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}
