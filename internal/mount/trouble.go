package mount

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/proc"
)

// Patience is how long a command waits for another envofs process that shows no
// sign of life.
const Patience = 8 * time.Second

// ServeCommand is the hidden subcommand that a server runs as.
const ServeCommand = "_serve"

// ErrDead means that a mount has lost its server.
var ErrDead = errors.New("dead")

// ServerGone is the error for a mountpoint or workdir that has lost its server.
func ServerGone(dir string) error {
	return message.WithHint(fmt.Errorf("the mount for %s is %w: its server is gone", dir, ErrDead),
		"mount it again, or clean up with `envofs down %s`; `envofs status` says what is known of it", message.ForShell(dir))
}

// ErrHidden means that a mount is out of this process's reach.
var ErrHidden = errors.New("hidden from this command")

// Hidden is the error for a mount that is live, but not for this process.
func Hidden(dir string) error {
	return message.WithHint(fmt.Errorf("the mount for %s is %w, as by a sandbox", dir, ErrHidden),
		"run this outside the sandbox; there `envofs doctor` names any rule of Claude Code's that covers %s", EnvoDir)
}

// Silent is the error for a server that does not answer. pid is 0 if it is not known.
func Silent(dir string, pid int) error {
	if pid == 0 {
		return message.WithHint(fmt.Errorf("the server for %s %w", dir, errSilent),
			"if it was stopped, as by Ctrl-Z, continue it; `envofs down %s` unmounts it", message.ForShell(dir))
	}
	return message.WithHint(fmt.Errorf("the server for %s (pid %d) %w", dir, pid, errSilent),
		"if it was stopped, as by Ctrl-Z, continue it with `kill -CONT %d`; `kill -9 %[1]d` ends it, and what it made is cleared up", pid)
}

var errSilent = errors.New("does not answer")

// explain gives the cause of an error from the mount, where that can be told.
func (m Mount) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errSilent):
		return Silent(m.Workdir(), proc.FindDetached(ServeCommand, m.Workdir(), m.Point))
	case m.covered:
		return Hidden(m.Workdir())
	case m.owner != os.Geteuid() && errors.Is(err, os.ErrPermission):
		return m.foreign()
	case m.Dead():
		return ServerGone(m.Workdir())
	case !m.Mounted(), errors.Is(err, os.ErrNotExist), disconnected(err): // Mounted can mistake a newer mount for m
		return message.WithHint(fmt.Errorf("%w at %s any more", ErrNone, m.Workdir()), "`envofs status` lists those that are mounted")
	}
	return err
}

func (m Mount) foreign() error {
	return message.WithHint(fmt.Errorf("the mount at %s belongs to uid %d", m.Point, m.owner), "run this as that user, or with sudo if it is root's")
}

// ask runs a call on the mount that a stopped server would leave waiting for ever.
func ask[T any](call func() (T, error)) (none T, _ error) {
	var answer T
	done := make(chan error, 1)
	go func() {
		var err error
		answer, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return answer, err
	case <-time.After(Patience):
		return none, errSilent
	}
}
