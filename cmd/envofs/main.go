// Envofs mounts an ENVO-PACK as a read-only view that is served from memory.
//
// Each file here is one command: its flags, its help and its printing.
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/proc"
)

// A command is a subcommand of envofs.
type command struct {
	name, alias string
	args        string // as the usage line shows them
	minArgs     int
	maxArgs     int    // or anyNumber
	summary     string // one line, for the list; a command without one is hidden
	help        string
	example     string
	// setup declares the flags, and returns what runs once they are parsed.
	setup func(flags *pflag.FlagSet) func(args []string) error
}

const anyNumber = -1

var commands []*command

// register is called by each command's file.
func register(c *command) { commands = append(commands, c) }

// An exitStatus is an error that has been reported already.
type exitStatus int

// The exit statuses besides 0. `run` exits as its command did.
const (
	exitFailed  exitStatus = 1
	exitUsage   exitStatus = 2
	exitMissing exitStatus = 3 // the doctor or scan found something
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// A usageError is a mistake in the command line.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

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

// start tells the roles of this program apart.
func start(program string, args []string) error {
	if started, err := asShell(program, args); started {
		return err
	}
	if isEnter(program) {
		return enter(args)
	}
	return dispatch(args)
}

func dispatch(args []string) error {
	if len(args) == 0 {
		fmt.Fprint(os.Stderr, overview())
		return exitUsage
	}
	name, args := args[0], args[1:]
	switch name {
	case "-h", "--help":
		name = "help"
	case "--version":
		name = "version"
	}
	c, err := findCommand(name)
	if err != nil {
		return err
	}
	err = c.execute(args)
	if errors.As(err, new(usageError)) && message.HintOf(err) == "" {
		return message.WithHint(err, "see `envofs %s --help`", c.name)
	}
	return err
}

func findCommand(name string) (*command, error) {
	i := slices.IndexFunc(commands, func(c *command) bool { return c.name == name || c.alias == name && name != "" })
	if i < 0 {
		return nil, message.WithHint(usagef("there is no command %.20q", name), "`envofs --help` lists them")
	}
	return commands[i], nil
}

// isCommand reports whether a first argument means something to dispatch.
func isCommand(word string) bool {
	_, err := findCommand(word)
	return err == nil || strings.HasPrefix(word, "-")
}

func (c *command) execute(args []string) error {
	flags, run := c.flags()
	if err := parse(flags, args); errors.Is(err, pflag.ErrHelp) {
		fmt.Print(c.fullHelp())
		return nil
	} else if err != nil {
		return usageError{err}
	}
	if n := flags.NArg(); n < c.minArgs || n > c.maxArgs && c.maxArgs != anyNumber {
		return usagef("usage: %s", c.usage())
	}
	return run(flags.Args())
}

func (c *command) flags() (*pflag.FlagSet, func(args []string) error) {
	flags := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	flags.SortFlags, flags.Usage = false, func() {}
	return flags, c.setup(flags)
}

// report prints err with its hint, and returns the status to exit with.
func report(err error) exitStatus {
	if status, reported := errors.AsType[exitStatus](err); reported || err == nil {
		return status
	}
	say("%v", err)
	if next := message.HintOf(err); next != "" {
		fmt.Fprintln(os.Stderr, "hint:", message.ForTerminal(next))
	}
	if errors.As(err, new(usageError)) {
		return exitUsage
	}
	return exitFailed
}
