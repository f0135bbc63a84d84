package supervise

import (
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/internal/disk"
)

// A keyboard serves a program that asks for single keys through its output, which under
// masking is not the real terminal. Curses sets the modes there and reads stdin, and less
// reads there too. So while the child's terminal is out of line mode, the real one has its
// modes, and a key is passed on if a process is waiting for one on the child's.
type keyboard struct {
	user, outlet *os.File // the real terminal, and our end of the child's
	inletPath    string

	mu    sync.Mutex
	found *unix.Termios // the real terminal's own modes, while it has the child's
	lent  unix.Termios
}

// keyPause is how often a keyboard that is in use looks for a change.
const keyPause = 20 * time.Millisecond

// connect gives the child's terminal the modes of the real one, in line mode.
func (k *keyboard) connect(user, outlet, inlet *os.File) error {
	k.user, k.outlet, k.inletPath = user, outlet, inlet.Name()
	modes, err := modesOf(user)
	if err != nil {
		return err
	}
	modes.Lflag |= unix.ICANON
	modes.Oflag = unix.ONLCR // without OPOST this has no effect: the real terminal converts line ends
	return setModes(inlet, modes)
}

// follow brings the real terminal in line with the child's. No event tells of new modes,
// but a program draws its screen before it waits for a key.
func (k *keyboard) follow() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.copyModes()
}

func (k *keyboard) copyModes() {
	wanted, err := modesOf(k.outlet)
	if err != nil || wanted.Lflag&unix.ICANON != 0 {
		k.restore()
		return
	}
	if k.found == nil {
		if k.found, err = modesOf(k.user); err != nil {
			return
		}
		k.lent = *k.found
		go k.serve(k.found)
	}
	modes := *k.found
	modes.Iflag, modes.Lflag, modes.Cc = wanted.Iflag, wanted.Lflag, wanted.Cc
	if wanted.Oflag&unix.ONLCR == 0 { // curses moves the cursor down with a bare line feed
		modes.Oflag &^= unix.ONLCR
	}
	if modes != k.lent && setModes(k.user, &modes) == nil {
		k.lent = modes
	}
}

// giveBack leaves the real terminal as it was found, until the next follow.
func (k *keyboard) giveBack() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.restore()
}

func (k *keyboard) restore() {
	if k.found != nil {
		_ = setModes(k.user, k.found) // fails once the terminal has hung up
		k.found = nil
	}
}

// serve passes keys on until the modes that were found have been restored.
func (k *keyboard) serve(found *unix.Termios) {
	for {
		var typed bool
		control(k.user, func(fd int) { typed = disk.Await(fd, unix.POLLIN, keyPause) })
		if !k.stillLent(found) {
			return
		}
		if typed && !k.passKey() {
			time.Sleep(keyPause / 10) // it is for a reader of stdin, or the child is busy
		}
	}
}

func (k *keyboard) stillLent(found *unix.Termios) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.found == found {
		k.copyModes()
	}
	return k.found == found
}

// passKey moves a single byte, since what follows a pager's "q" is for the next program.
func (k *keyboard) passKey() bool {
	if !k.childWaits() {
		return false
	}
	var key [1]byte
	n, _ := k.user.Read(key[:])
	n, _ = k.outlet.Write(key[:n])
	time.Sleep(keyPause / 10) // the child counts as waiting until it has woken
	return n > 0
}

// childWaits reports whether a process is in a read of the child's terminal. Linux lets
// one reader in at a time, and turns the next away even if that asks for nothing.
func (k *keyboard) childWaits() bool {
	inlet, err := unix.Open(k.inletPath, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(inlet)
	_, err = unix.Read(inlet, nil)
	return errors.Is(err, unix.EAGAIN)
}

func modesOf(terminal *os.File) (modes *unix.Termios, err error) {
	err = os.ErrClosed
	control(terminal, func(fd int) { modes, err = unix.IoctlGetTermios(fd, unix.TCGETS) })
	if err != nil {
		return nil, err
	}
	return modes, nil
}

func setModes(terminal *os.File, modes *unix.Termios) error {
	err := os.ErrClosed
	control(terminal, func(fd int) { err = unix.IoctlSetTermios(fd, unix.TCSETS, modes) })
	return err
}
