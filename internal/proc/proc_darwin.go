package proc

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// TakeName does nothing here: only a mount's guard looks for the name.
func TakeName() {}

// Exec is syscall.Exec here.
func Exec(path string, args, env []string) error { return syscall.Exec(path, args, env) }

// HideVariables does nothing here.
func HideVariables([]string) {}

func processOf(pid int) int { return pid }

func read(pid int) (Process, error) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return Process{}, err
	}
	const zombie = 5
	return Process{
		ID:     ID{pid, uint64(info.Proc.P_starttime.Nano())},
		Name:   unix.ByteSliceToString(info.Proc.P_comm[:]),
		parent: int(info.Eproc.Ppid),
		exited: info.Proc.P_stat == zombie,
	}, nil
}

// Executable is not known here.
func (Process) Executable() string { return "" }

// Words are not known here.
func (Process) Words(int) []string { return nil }

// HasArgument finds none here.
func (Process) HasArgument(func([]byte) bool) bool { return false }

// Environ is not known here.
func (Process) Environ(func(string) bool) Environment { return nil }

// Stopped is only asked of a mount's server, and nothing mounts here.
func Stopped(int) bool { return false }

// FindDetached is only asked for a mount's server, and nothing mounts here.
func FindDetached(string, ...string) (pid int) { return 0 }
