package run

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A witness tells a signal to our process group, which the child has received
// too, from one to this process alone, which it has not. Nothing in the signal
// says which it was, and a second SIGINT or SIGTERM makes many programs abandon
// a clean shutdown. So an idle shell waits in the group, and any signal ends it.
//
// Without a shell there is no witness, and every signal is forwarded.
type witness struct {
	pid   int
	stdin *os.File
}

func startWitness() *witness {
	r, w, err := os.Pipe()
	if err != nil {
		return nil
	}
	defer r.Close()
	args := Script("trap 'exit 1' QUIT TSTP WINCH; read envofs_signal_witness; exit 0")
	pid, err := syscall.ForkExec(shell, args, &syscall.ProcAttr{Dir: "/", Files: []uintptr{r.Fd()}})
	if err != nil {
		w.Close()
		return nil
	}
	return &witness{pid, w}
}

// dismiss ends the witness, and reports whether a signal had reached it.
func (w *witness) dismiss() (signalled bool) {
	if w == nil {
		return false
	}
	w.stdin.Close()
	for {
		var status unix.WaitStatus
		switch _, err := unix.Wait4(w.pid, &status, unix.WUNTRACED, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil || status.Exited() || status.Signaled():
			return status != 0
		default: // stopped
			_ = unix.Kill(w.pid, unix.SIGKILL)
		}
	}
}
