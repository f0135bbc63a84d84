//go:build !linux

package supervise

import (
	"os"
	"syscall"

	"golang.org/x/term"
)

// diesWithParent is more than this system offers.
func diesWithParent() *syscall.SysProcAttr { return nil }

// widen leaves a pipe as it is: its size is fixed here.
func widen(int) {}

// A keyboard lends no keys here: the child's terminal is for output only.
type keyboard struct{}

func (*keyboard) connect(_, _, inlet *os.File) error {
	_, err := term.MakeRaw(int(inlet.Fd())) // the real terminal converts line ends
	return err
}

func (*keyboard) follow()   {}
func (*keyboard) giveBack() {}
