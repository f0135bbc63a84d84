package supervise

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/secret"
)

// A Result is how a supervised command ended.
type Result struct {
	status unix.WaitStatus
	// Masked are the names of the secrets that were replaced in its output.
	Masked []string
}

// Status is the exit status that a shell would give.
func (r Result) Status() int {
	if r.status.Signaled() {
		return 128 + int(r.status.Signal())
	}
	return r.status.ExitStatus()
}

// PassOnInterrupt ends this process by SIGINT if that ended the command. A
// shell leaves a loop on Ctrl-C only when its child dies that way.
func (r Result) PassOnInterrupt() {
	if r.status.Signaled() && r.status.Signal() == unix.SIGINT && !signal.Ignored(unix.SIGINT) {
		signal.Reset(unix.SIGINT)
		_ = unix.Kill(os.Getpid(), unix.SIGINT)
		time.Sleep(time.Second) // another thread takes the signal
	}
}

// forwarded are the signals that are meant for the command.
var forwarded = []unix.Signal{
	unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGTSTP, unix.SIGWINCH,
}

// A supervisor stands between a command and whoever started envofs. Both are in
// one process group, so that the terminal, a pipeline and a kill of the group
// treat them as one job.
type supervisor struct {
	child   int
	stopped bool
	witness *witness
	output  *output
}

// Supervise runs the command as a child, and returns once it has ended and its
// output has been passed on. A Result comes with an error if output was lost.
// The signals that it forwards stay caught, so that cleaning up is not cut short.
func (c Command) Supervise(masking Masking) (Result, error) {
	if os.Getenv(secret.KeyName)+os.Getenv(secret.TokenName) != "" {
		proc.HideVariables([]string{secret.KeyName, secret.TokenName}) // the command could read its parent's
	}
	s := supervisor{witness: newWitness()}
	defer s.witness.dismiss()
	var witnessDue <-chan time.Time
	if c.Brief {
		witnessDue = time.After(20 * time.Millisecond)
	} else {
		s.witness.start(forwarded)
	}
	out, err := openOutput(masking)
	if err != nil {
		return Result{}, err
	}
	s.output = out
	s.witness.catchUp() // it has its traps once it answers

	signals := make(chan os.Signal, 64)
	signal.Notify(signals, unix.SIGCONT)
	for _, wanted := range forwarded {
		if !signal.Ignored(wanted) { // the child inherits that, as nohup intends
			signal.Notify(signals, wanted)
		}
	}
	// No flood of other signals may crowd out the one that ends the wait.
	changes := make(chan os.Signal, 1)
	signal.Notify(changes, unix.SIGCHLD)
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE) // a write returns EPIPE instead

	runtime.LockOSThread() // the child dies with the thread that started it
	defer runtime.UnlockOSThread()
	err = c.start(func(path string, args []string) (err error) {
		s.child, err = syscall.ForkExec(path, args, &syscall.ProcAttr{Env: c.Env, Files: out.descriptors[:], Sys: diesWithParent()})
		return err
	})
	if err != nil {
		return Result{}, err
	}
	out.start()

	var result Result
	for ended := false; !ended; {
		select {
		case <-witnessDue:
			s.witness.start(forwarded)
		case <-changes:
			result.status, ended = s.follow()
		case received := <-signals:
			result.status, ended = s.follow()
			if !ended {
				s.forward(received.(unix.Signal))
			}
		}
	}
	result.Masked, err = out.finish(signals)
	return result, err
}

// follow catches up with the state of the child.
func (s *supervisor) follow() (status unix.WaitStatus, ended bool) {
	if !s.childChanged(&status) {
		return 0, false
	}
	if status.Exited() || status.Signaled() {
		return status, true
	}
	// A shell waits for us, so we stop when the child does. Without a terminal,
	// whoever sent it SIGSTOP would not know to continue us.
	s.stopped = status.Stopped()
	if s.stopped && (status.StopSignal() != unix.SIGSTOP || hasTerminal()) {
		s.witness.catchUp() // SIGCONT discards a SIGTSTP that it has yet to take
		s.output.catchUp()
		_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
	}
	return 0, false
}

// childChanged collects the child's status if there is a new one. The first process
// of a container also gets every orphan, which would stay a zombie unless collected.
func (s *supervisor) childChanged(status *unix.WaitStatus) (changed bool) {
	const anyChild = -1
	whom := s.child
	if os.Getpid() == 1 {
		whom = anyChild
	}
	for {
		pid, _ := unix.Wait4(whom, status, unix.WNOHANG|unix.WUNTRACED|unix.WCONTINUED, nil)
		if pid <= 0 || pid == s.child {
			return pid == s.child
		}
	}
}

// forward sends the child a signal that we received, unless it has it already.
func (s *supervisor) forward(received unix.Signal) {
	// The terminal's own SIGWINCH may have come before the new size did.
	resized := (received == unix.SIGWINCH || received == unix.SIGCONT) && s.output.resize()
	if resized {
		_ = unix.Kill(s.child, unix.SIGWINCH)
	}
	var wanted bool
	if received == unix.SIGCONT {
		s.output.resume()
		wanted = s.stopped
	} else {
		toGroup := s.witness.saw(received)
		group, _ := unix.Getpgid(s.child)
		wanted = !resized && (!toGroup || group != unix.Getpgrp())
	}
	if wanted {
		_ = unix.Kill(s.child, received)
	}
}

func hasTerminal() bool {
	terminal, err := os.Open("/dev/tty")
	if err == nil {
		terminal.Close()
	}
	return err == nil
}
