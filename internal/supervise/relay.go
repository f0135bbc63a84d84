package supervise

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/mask"
)

// A relay masks one stream. The child writes to a pipe, or to a terminal of its
// own if the stream goes to one. Stdin and job control stay with the real one.
type relay struct {
	inlet, outlet *os.File
	dst           *os.File
	terminal      bool
	keyboard      keyboard
	masker        *masker

	done  chan struct{} // closed once the rest is set
	inUse bool          // a process that the child left behind holds the inlet
	tail  mask.Tail     // in that case, where the stream has got to
	err   error
}

func openRelay(dst *os.File) (*relay, error) {
	r := &relay{dst: dst, done: make(chan struct{})}
	if err := r.openChannel(); err != nil {
		return nil, fmt.Errorf("cannot set up masking: %w", err)
	}
	return r, nil
}

func (r *relay) openChannel() (err error) {
	control(r.dst, func(fd int) { r.terminal = term.IsTerminal(fd) })
	if r.terminal {
		r.outlet, r.inlet, err = pty.Open()
		r.terminal = err == nil // a sandbox may have no /dev/ptmx, and a pipe masks as well
	}
	if !r.terminal {
		r.outlet, r.inlet, err = os.Pipe()
		return err
	}
	r.resize()
	r.outlet = interruptible(r.outlet)
	return r.keyboard.connect(r.dst, r.outlet, r.inlet)
}

// control calls use with the descriptor of f. Unlike Fd, it leaves its mode alone.
func control(f *os.File, use func(fd int)) {
	if conn, err := f.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { use(int(fd)) }) // fails once f is closed
	}
}

func (r *relay) resize() (changed bool) {
	if !r.terminal {
		return false
	}
	control(r.dst, func(dst int) {
		control(r.outlet, func(own int) {
			want, err := unix.IoctlGetWinsize(dst, unix.TIOCGWINSZ)
			if err != nil {
				return
			}
			have, err := unix.IoctlGetWinsize(own, unix.TIOCGWINSZ)
			if err == nil && *have != *want {
				changed = unix.IoctlSetWinsize(own, unix.TIOCSWINSZ, want) == nil
			}
		})
	})
	return changed
}

func (r *relay) start(m *masker) {
	r.inlet.Close()
	r.masker = m
	go func() {
		defer close(r.done)
		err := r.passOn()
		r.keyboard.giveBack()
		if err != nil || !r.inUse {
			r.inUse = false
			r.outlet.Close() // the child's next write fails, as it would have without us
		}
		if err != nil && !errors.Is(err, unix.EPIPE) {
			r.err = fmt.Errorf("cannot pass on the command's output: %w", err)
		}
	}()
}

// passOn copies the stream until it ends, or until finish is called.
func (r *relay) passOn() error {
	err := pump(r, r.outlet)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = r.drain()
	}
	writer := r.masker.writer
	if err != nil || writer == nil {
		return err
	}
	if !r.inUse {
		return writer.Flush()
	}
	// The stream goes on, perhaps in the middle of a value, so what is held back
	// cannot be flushed. If it is only how the command's own output ends, the
	// writer lets it go after a short pause, and it should come before we return.
	if writer.Holding() {
		control(r.outlet, func(fd int) { disk.Await(fd, unix.POLLIN, mask.ShortestWait) })
	}
	r.tail, err = writer.Suspend()
	return err
}

// Write masks p.
func (r *relay) Write(p []byte) (int, error) {
	if len(p) == readSize { // only then, since a user's pipes share a quota
		control(r.outlet, widen)
	}
	if r.terminal {
		r.keyboard.follow()
	}
	return r.masker.Write(p)
}

// interruptible trades f for a file whose reads obey a deadline.
func interruptible(f *os.File) *os.File {
	fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return f
	}
	f.Close()
	_ = unix.SetNonblock(fd, true)
	return os.NewFile(uintptr(fd), f.Name())
}

// finish tells the relay to stop once it has passed on what is waiting.
func (r *relay) finish() { _ = r.outlet.SetReadDeadline(time.Now()) }

// drain passes on what can be read without waiting, up to the most that a pipe
// holds, since a process in the background may write for ever.
func (r *relay) drain() error {
	const mostBuffered = 1 << 20
	waiting := &io.LimitedReader{R: impatient{r.outlet}, N: mostBuffered + 1}
	err := pump(r, waiting)
	r.inUse = errors.Is(err, unix.EAGAIN) || err == nil && waiting.N == 0
	if r.inUse {
		return nil
	}
	return err
}

// impatient reads a non-blocking file, and returns EAGAIN rather than wait.
type impatient struct{ file *os.File }

func (r impatient) Read(p []byte) (n int, err error) {
	control(r.file, func(fd int) { n, err = unix.Read(fd, p) })
	if n == 0 && err == nil {
		err = io.EOF
	}
	return max(n, 0), err
}

// readSize is what a new pipe holds.
const readSize = 64 << 10

// pump copies src to its end, which a terminal reports as EIO.
func pump(dst io.Writer, src io.Reader) error {
	buffer := make([]byte, readSize)
	for {
		n, err := src.Read(buffer)
		if n > 0 {
			if _, err := dst.Write(buffer[:n]); err != nil {
				return err
			}
		}
		if err == io.EOF || errors.Is(err, unix.EIO) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}
