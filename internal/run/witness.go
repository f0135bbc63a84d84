package run

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A witness tells a signal to our process group, which the child has received
// too, from one to this process alone, which it has not. Nothing in the signal
// says which it was, and a second SIGINT or SIGTERM makes many programs abandon
// a clean shutdown. So an idle shell waits in the group, where any signal ends
// it, and its exit status says which one did.
//
// Without a shell it sees nothing, and every signal is forwarded.
type witness struct {
	pid   int
	stdin *os.File // nil while there is no shell
	seen  map[unix.Signal]bool
}

func (w *witness) start() {
	r, stdin, err := os.Pipe()
	if err != nil {
		return
	}
	defer r.Close()
	args := Script(fmt.Sprintf("trap 'exit %d' QUIT; trap 'exit %d' TSTP; trap 'exit %d' WINCH; read envofs_signal_witness; exit 0",
		unix.SIGQUIT, unix.SIGTSTP, unix.SIGWINCH))
	if w.pid, err = syscall.ForkExec(shell, args, &syscall.ProcAttr{Dir: "/", Files: []uintptr{r.Fd()}}); err != nil {
		stdin.Close()
		return
	}
	w.stdin = stdin
}

// saw reports whether a signal that we have just received went to the group.
func (w *witness) saw(signal unix.Signal) bool {
	if w.seen == nil {
		w.seen = map[unix.Signal]bool{}
	}
	w.seen[w.dismiss()] = true // which may be one that we have yet to receive
	w.start()
	defer delete(w.seen, signal)
	return w.seen[signal]
}

// dismiss ends the shell, and returns the signal that had reached it, or 0.
func (w *witness) dismiss() (signal unix.Signal) {
	if w.stdin == nil {
		return 0
	}
	w.stdin.Close()
	w.stdin = nil
	for {
		var status unix.WaitStatus
		switch _, err := unix.Wait4(w.pid, &status, unix.WUNTRACED, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil, signal != 0:
			return signal
		case status.Exited():
			return unix.Signal(status.ExitStatus())
		case status.Signaled():
			return status.Signal()
		default: // stopped, before it had set its traps
			signal = status.StopSignal()
			_ = unix.Kill(w.pid, unix.SIGKILL)
		}
	}
}
