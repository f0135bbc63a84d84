package run

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/mask"
)

// A relay masks one stream. The child writes to a pipe, or to a terminal of its
// own if the stream goes to one. That terminal is for output only: input and
// job control stay with the real one.
type relay struct {
	inlet, outlet *os.File
	dst           *os.File
	terminal      bool
	writer        *mask.Writer

	done  chan struct{} // closed once these two are set
	inUse bool          // a process that the child left behind holds the inlet
	err   error
}

func openRelay(dst *os.File) (*relay, error) {
	r := &relay{dst: dst, done: make(chan struct{})}
	var err error
	control(dst, func(fd int) { r.terminal = term.IsTerminal(fd) })
	if !r.terminal {
		r.outlet, r.inlet, err = os.Pipe()
	} else if r.outlet, r.inlet, err = pty.Open(); err == nil {
		r.resize()
		_, err = term.MakeRaw(int(r.inlet.Fd())) // the real terminal converts line ends
	}
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot set up masking: %w", err), "--no-mask runs the command without it")
	}
	return r, nil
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
			if have, _ := unix.IoctlGetWinsize(own, unix.TIOCGWINSZ); err == nil && *have != *want {
				changed = unix.IoctlSetWinsize(own, unix.TIOCSWINSZ, want) == nil
			}
		})
	})
	return changed
}

func (r *relay) start(m *mask.Matcher) {
	r.inlet.Close()
	if r.terminal {
		r.outlet = interruptible(r.outlet)
	}
	r.writer = m.NewWriter(r.dst)
	go func() {
		defer close(r.done)
		err := pump(r.writer, r.outlet)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = r.drain()
		}
		if err = cmp.Or(err, r.writer.Flush()); err != nil || !r.inUse {
			r.inUse = false
			r.outlet.Close() // the child's next write fails, as it would have without us
		}
		if err != nil && !errors.Is(err, unix.EPIPE) {
			r.err = fmt.Errorf("cannot pass on the command's output: %w", err)
		}
	}()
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
	err := pump(r.writer, waiting)
	if r.inUse = errors.Is(err, unix.EAGAIN) || waiting.N == 0; r.inUse {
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

// pump copies src to its end, which a terminal reports as EIO.
func pump(dst io.Writer, src io.Reader) error {
	buffer := make([]byte, 64<<10)
	for {
		n, err := src.Read(buffer)
		if _, err := dst.Write(buffer[:n]); err != nil {
			return err
		}
		if err == io.EOF || errors.Is(err, unix.EIO) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
