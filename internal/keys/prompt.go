package keys

import (
	"bytes"
	"errors"
	"os"
	"unicode/utf8"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/envofs/envofs/crypto"
)

var (
	errNoTerminal   = errors.New("there is no terminal to ask on")
	errCancelled    = errors.New("the prompt was cancelled")
	errSeveralLines = errors.New("the prompt takes one line, and several were pasted")
	errEditingKey   = errors.New("the line had an arrow or control key in it, and only Backspace and Ctrl-U can edit here")
)

const (
	ctrlC     = 0x03
	ctrlD     = 0x04
	ctrlU     = 0x15
	backspace = 0x7f
)

// Prompt shows label on the controlling terminal and returns the line typed, without echo.
//
// It reads in raw mode because a terminal's own line editing silently cuts a
// line at 4,095 bytes, and leaves the rest of a pasted block to the shell.
func Prompt(label string) (*crypto.Secret, error) {
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return nil, errNoTerminal
	}
	defer tty.Close()
	cooked, err := term.MakeRaw(int(tty.Fd()))
	if err != nil {
		return nil, errNoTerminal
	}
	defer term.Restore(int(tty.Fd()), cooked) //nolint:errcheck // only a terminal that has gone refuses
	if _, err := tty.WriteString(label + ": "); err != nil {
		return nil, err
	}
	defer tty.WriteString("\r\n") //nolint:errcheck // as above

	line := new(crypto.Secret)
	if err := readLine(tty, line); err != nil {
		line.Close()
		return nil, err
	}
	return line, nil
}

func readLine(tty *os.File, line *crypto.Secret) error {
	key := crypto.NewSecret(1)
	defer key.Close()
	for {
		if _, err := tty.Read(key.Bytes()); err != nil {
			return errCancelled
		}
		switch c := key.Bytes()[0]; c {
		case '\r', '\n':
			if discardPaste(tty, key.Bytes()) {
				return errSeveralLines
			}
			if bytes.ContainsFunc(line.Bytes(), func(r rune) bool { return r < ' ' && r != '\t' }) {
				return errEditingKey // without an echo, no one would notice
			}
			return nil
		case ctrlC, ctrlD:
			return errCancelled
		case ctrlU:
			line.Truncate(0)
		case backspace, '\b':
			_, size := utf8.DecodeLastRune(line.Bytes())
			line.Truncate(len(line.Bytes()) - size)
		default:
			line.WriteByte(c)
		}
	}
}

// discardPaste drops what follows the line end sooner than a person can type,
// and reports whether that held any text.
func discardPaste(tty *os.File, key []byte) (text bool) {
	for {
		var readable unix.FdSet // macOS cannot poll a terminal
		readable.Set(int(tty.Fd()))
		n, err := unix.Select(int(tty.Fd())+1, &readable, nil, nil, &unix.Timeval{Usec: 30_000})
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if n < 1 {
			return text
		}
		if _, err := tty.Read(key); err != nil {
			return text
		}
		text = text || key[0] != '\r' && key[0] != '\n'
	}
}
