package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/envofs/envofs/internal/message"
)

// An ExitStatus is an error that has been reported already.
type ExitStatus int

// The exit statuses besides 0.
const (
	ExitFailed  ExitStatus = 1
	ExitUsage   ExitStatus = 2
	ExitMissing ExitStatus = 3 // the doctor or scan found something
)

func (s ExitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// Usage marks err as a mistake in the command line.
func Usage(err error) error { return usageError{err} }

// Usagef describes a mistake in the command line.
func Usagef(format string, args ...any) error { return Usage(fmt.Errorf(format, args...)) }

func isUsage(err error) bool { return errors.As(err, new(usageError)) }

// Report prints err with its hint, and returns the status to exit with.
func Report(program string, err error) ExitStatus {
	if err == nil {
		return 0
	}
	if status, reported := errors.AsType[ExitStatus](err); reported {
		return status
	}
	fmt.Fprintf(os.Stderr, "%s: %s\n", program, message.ForTerminal(err.Error()))
	if next := message.HintOf(err); next != "" {
		fmt.Fprintln(os.Stderr, "hint:", message.ForTerminal(next))
	}
	if isUsage(err) {
		return ExitUsage
	}
	return ExitFailed
}
