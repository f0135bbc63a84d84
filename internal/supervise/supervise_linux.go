package supervise

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// diesWithParent passes on the one signal that cannot be forwarded.
func diesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// widen gives a pipe more room, so that its writer need not wait for each read.
// A failure costs only speed.
func widen(pipe int) { _, _ = unix.FcntlInt(uintptr(pipe), unix.F_SETPIPE_SZ, 4*readSize) }
