package proc

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Binary runs this program again, even if its file was replaced or removed.
const Binary = "/proc/self/exe"

// Program returns the path of this program, for other processes to start it by.
func Program() string {
	if path, err := os.Executable(); err == nil {
		return path
	}
	// A sandbox may lack /proc.
	path, _ := exec.LookPath(os.Args[0])
	if real, err := filepath.EvalSymlinks(path); err == nil {
		path = real
	}
	path, _ = filepath.Abs(path)
	return path
}

// IsDynamic reports whether this program was started by a dynamic loader.
func IsDynamic() bool {
	const loaderAddress = 7 // AT_BASE
	vector, _ := unix.Auxv()
	return slices.ContainsFunc(vector, func(entry [2]uintptr) bool { return entry[0] == loaderAddress && entry[1] != 0 })
}

// Detached returns a command that runs envofs in a session of its own, away
// from the terminal and the current directory, and with a CleanEnvironment.
func Detached(args ...string) *exec.Cmd {
	path := Binary
	if _, err := os.Lstat(Binary); err != nil {
		path = Program()
	}
	return &exec.Cmd{
		Path: path, Args: append([]string{Name}, args...), Dir: "/", Env: CleanEnvironment(),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
}

// CloseInherited closes the descriptors above stderr that came through exec.
// Whoever waits for the end of such a pipe would otherwise wait for us.
func CloseInherited() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		// All that Go opens itself is close-on-exec.
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}
