package proc

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// deathSignal is what this process gets when its parent dies, if that has asked for one.
// Only the main thread has it, and that is the one which initialises variables.
var deathSignal = func() (signal int32) {
	_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_GET_PDEATHSIG, uintptr(unsafe.Pointer(&signal)), 0)
	return signal
}()

// Exec is syscall.Exec that passes the death signal on, whichever thread calls it.
func Exec(path string, args, env []string) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if deathSignal != 0 {
		_ = unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(deathSignal), 0, 0, 0) // the kernel has accepted it before
	}
	return syscall.Exec(path, args, env)
}
