package bound

import (
	"os"
	"syscall"
)

// namespace names this process's namespace of a kind, or is "" where /proc does not show it.
func namespace(kind string) string {
	name, _ := os.Readlink("/proc/self/ns/" + kind)
	return name
}

// binderAttributes are the ways to start the process that binds the socket, best first.
func binderAttributes() []*syscall.SysProcAttr {
	return []*syscall.SysProcAttr{
		{Cloneflags: syscall.CLONE_NEWNS},
		{Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWUSER},
		{},
	}
}
