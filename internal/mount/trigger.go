package mount

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/proc"
)

// LongestJob bounds the wait for a server that is alive and busy, as with a large download.
const LongestJob = 30 * time.Minute

// TriggerCommand is the hidden subcommand that calls TriggerMain.
const TriggerCommand = "_trigger"

// Refresh moves the mount to its source's newest version, and returns the
// status after that.
func (m Mount) Refresh() (Status, error) {
	err := m.trigger(RefreshFile)
	if err != nil && !errors.Is(err, syscall.EIO) {
		return Status{}, err
	}
	status, unreadable := m.Status()
	if unreadable != nil || err == nil {
		return status, unreadable
	}
	if cause := status.LastRefresh.Err(); cause != nil {
		err = cause
	}
	if status.LastRefresh != nil && status.LastRefresh.Changed {
		return status, fmt.Errorf("%s is mounted now, but %w", status.Version(), err)
	}
	return status, fmt.Errorf("%s stays mounted: %w", status.Version(), err)
}

// Renew has the server renew every renewable login now, whatever its expiry.
func (m Mount) Renew() error {
	err := m.trigger(RenewFile)
	if errors.Is(err, syscall.EIO) {
		return message.WithHint(errors.New("a login could not be renewed, or the pack has no renewable one"),
			"`envofs doctor %s` says which, and why", message.ForShell(m.Workdir()))
	}
	return err
}

// trigger writes to a control file, and returns once the server has done its
// job. The error is EIO if that failed.
//
// A child process does the writing. Once a server has taken a request, the kernel
// does not let the caller exit before the answer, even if the server is stopped.
func (m Mount) trigger(name string) error {
	path, err := ask(func() (string, error) { return m.path(name), nil })
	if err != nil {
		return m.explain(err)
	}
	var errno strings.Builder
	child := proc.Detached(TriggerCommand, path)
	child.Stdout = &errno
	if err := child.Start(); err != nil {
		return fmt.Errorf("cannot start a process: %w", err)
	}
	exited := make(chan error, 1)
	go func() { exited <- child.Wait() }()
	if err := m.whileItAnswers(exited); err != nil {
		_ = child.Process.Kill()
		return err
	}
	number, _ := strconv.Atoi(errno.String())
	switch failure := syscall.Errno(number); failure {
	case 0:
		return nil
	case syscall.EIO:
		return failure
	default:
		return m.explain(&os.PathError{Op: "write", Path: path, Err: failure})
	}
}

// whileItAnswers waits for done, for as long as the server shows that it lives.
func (m Mount) whileItAnswers(done <-chan error) error {
	for start := time.Now(); ; {
		select {
		case err := <-done:
			return err
		case <-time.After(time.Second):
		}
		status, err := m.Status()
		if err != nil {
			return err
		}
		if time.Since(start) > LongestJob {
			return message.WithHint(fmt.Errorf("the server (pid %d) is still busy after %v", status.PID, LongestJob), "`envofs status` shows how it ends")
		}
	}
}

// TriggerMain writes to a control file, and prints the errno if that fails.
func TriggerMain(path string) error {
	proc.CloseInherited()
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err == nil {
		defer file.Close()
		_, err = file.WriteString("1\n")
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		_, err = fmt.Print(int(errno))
	}
	return err
}
