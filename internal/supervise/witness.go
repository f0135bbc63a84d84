package supervise

import (
	"bufio"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A witness tells a signal to our process group, which the child has received
// too, from one to this process alone, which it has not. Nothing in the signal
// says which it was, and a second SIGINT or SIGTERM makes many programs abandon
// a clean shutdown. So an idle shell waits in the group, and notes what it gets.
//
// Without a shell it sees nothing, and every signal is forwarded.
type witness struct {
	pid      int // 0 if there is no shell
	conn     *os.File
	answers  *bufio.Scanner
	seen     map[unix.Signal]int
	leftOver map[unix.Signal]time.Time // when a count last stayed above zero
}

// witnessScript prints the number of each signal, and an empty line for each
// that it reads. A trap runs before the next command, so no answer overtakes a
// signal. A read that fails without one has met the end of its input.
func witnessScript(signals []unix.Signal) string {
	var script strings.Builder
	script.WriteString("# envofs notes signals here\n")
	for _, signal := range signals {
		fmt.Fprintf(&script, "trap 't=1; echo %d' %[1]d; ", signal)
	}
	return script.String() + `while t=; read x && echo || [ "$t" ]; do :; done`
}

func newWitness() *witness {
	return &witness{seen: map[unix.Signal]int{}, leftOver: map[unix.Signal]time.Time{}}
}

// start has the witness note signals from now on.
func (w *witness) start(signals []unix.Signal) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return
	}
	ours, theirs := ends[0], uintptr(ends[1])
	defer unix.Close(ends[1])
	unix.CloseOnExec(ours)
	unix.CloseOnExec(ends[1])
	_ = unix.SetNonblock(ours, true) // for the deadline
	w.conn = os.NewFile(uintptr(ours), "witness")
	w.answers = bufio.NewScanner(w.conn)
	w.pid, _ = syscall.ForkExec(shell, Script(witnessScript(signals)), &syscall.ProcAttr{Dir: "/", Files: []uintptr{theirs, theirs}})
}

// catchUp learns of every signal that has been sent to the group by now.
func (w *witness) catchUp() {
	if w.pid == 0 {
		return
	}
	_ = w.conn.SetDeadline(time.Now().Add(5 * time.Second)) // someone may have stopped it
	for _, err := w.conn.WriteString("\n"); err == nil && w.answers.Scan(); {
		signal, err := strconv.Atoi(w.answers.Text())
		if err != nil {
			return
		}
		w.seen[unix.Signal(signal)]++
	}
	w.dismiss()
}

// saw reports whether a signal that we have just received went to the group.
func (w *witness) saw(signal unix.Signal) bool {
	// The witness may have counted two before we took the first. If those then
	// reach us as one, the count left over must not swallow a later signal. Only
	// a SIGTSTP is better lost than repeated, after `fg`.
	const burst = 500 * time.Millisecond
	if left, ok := w.leftOver[signal]; ok && time.Since(left) > burst && signal != unix.SIGTSTP {
		delete(w.seen, signal)
	}
	delete(w.leftOver, signal)
	w.catchUp()
	n := w.seen[signal]
	w.seen[signal] = max(n-1, 0)
	if n > 1 {
		w.leftOver[signal] = time.Now()
	}
	return n > 0
}

func (w *witness) dismiss() {
	if w.pid != 0 {
		_ = unix.Kill(w.pid, unix.SIGKILL)
		_, _ = unix.Wait4(w.pid, nil, 0, nil)
		w.pid = 0
	}
}
