// Package supervise starts a command, and stays beside it where it has to.
//
// With nothing else to do, this process becomes the command. To mask its output
// or to clean up after it, this process stays as its parent, and then keeps out
// of the way: signals, job control, descriptors and the exit status behave as
// if it were not there.
package supervise

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/proc"
)

const shell = "/bin/sh"

// A Command is a program to run, with its whole environment.
type Command struct {
	Args []string
	Env  proc.Environment
	// Brief is set for a command that may well end at once, as an agent's do, and is
	// sent no signal unless it has taken long. It is spared the cost of a witness till then.
	Brief bool
}

// Script returns the arguments that have a shell run script.
func Script(script string) []string { return []string{shell, "-c", "--", script} }

// A StartError says that a command could not be started.
type StartError struct {
	Name string
	Err  error
}

func (e *StartError) Error() string { return fmt.Sprintf("cannot run %q: %v", e.Name, e.Err) }

// Status is the exit status that a shell would give.
func (e *StartError) Status() int {
	if errors.Is(e.Err, errNotFound) || errors.Is(e.Err, fs.ErrNotExist) {
		return 127
	}
	return 126
}

var errNotFound = errors.New("command not found")

// Exec replaces this process with the command. It returns only an error.
func (c Command) Exec() error {
	return c.start(func(path string, args []string) error { return proc.Exec(path, args, c.Env) })
}

// start finds the program and has exec run it.
func (c Command) start(exec func(path string, args []string) error) error {
	path, err := c.lookUp()
	if err == nil {
		if err = exec(path, c.Args); errors.Is(err, unix.ENOEXEC) { // a script without "#!"
			err = exec(shell, slices.Concat([]string{shell, "--", path}, c.Args[1:]))
		}
	}
	if err == nil {
		return nil
	}
	name, _, assignment := strings.Cut(c.Args[0], "=")
	if assignment {
		name += "=…" // the rest may be a secret
	}
	failure := &StartError{name, err}
	switch {
	case errors.Is(err, unix.E2BIG):
		return message.WithHint(failure, "the variables and arguments together are more than the system allows; choose some with --only")
	case errors.Is(err, errNotFound) && strings.ContainsAny(c.Args[0], " $="):
		return message.WithHint(failure, "give a line of shell to -c, in single quotes: envofs run -c 'SCRIPT'")
	}
	return failure
}

// lookUp searches the command's PATH, as env(1) does, and then ours: a pack
// that sets PATH was written for some other machine.
func (c Command) lookUp() (string, error) {
	name := c.Args[0]
	if strings.Contains(name, "/") {
		return name, nil
	}
	path := slices.Concat(proc.Environment{"PATH=/usr/local/bin:/usr/bin:/bin"}, c.Env).Get("PATH")
	failure := errNotFound
	for _, dir := range append(filepath.SplitList(path), filepath.SplitList(os.Getenv("PATH"))...) {
		file := filepath.Join(dir, name)
		if info, err := os.Stat(file); err != nil || info.IsDir() {
			continue
		}
		failure = unix.Access(file, unix.X_OK)
		if failure == nil {
			return file, nil
		}
	}
	return "", failure
}
