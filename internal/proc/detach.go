package proc

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Binary runs this program again, even if its file was replaced or removed.
const Binary = "/proc/self/exe"

// Detached returns a command that runs envofs in a session of its own, away
// from the terminal and the current directory, and with a CleanEnvironment.
func Detached(args ...string) *exec.Cmd {
	return &exec.Cmd{
		Path: Binary, Args: append([]string{Name}, args...), Dir: "/", Env: CleanEnvironment(),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
}

// CleanEnvironment returns the variables that a long-lived envofs process
// needs. The rest may hold the key or, under `envofs run`, the secrets themselves.
func CleanEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		switch strings.ToUpper(name) {
		case "HOME", "PATH", "TZ", "NO_COLOR", "TERM", "NOTIFY_SOCKET",
			"XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME",
			"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR",
			"GOMAXPROCS", "GORACE", "GOCOVERDIR":
			return false
		}
		return !strings.HasPrefix(name, "ENVOFS_")
	})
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
