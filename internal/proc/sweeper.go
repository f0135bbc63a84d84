package proc

import (
	"os"
	"syscall"
)

// A Sweeper removes a directory if this process ends without doing so, as after kill -9.
type Sweeper struct {
	dir   string
	shell int      // its pid, or 0
	alive *os.File // the shell's stdin, which the kernel closes however this process ends
}

// NewSweeper returns a Sweeper for dir. Its Sweep works even beside an error.
func NewSweeper(dir string) (*Sweeper, error) {
	s := &Sweeper{dir: dir}
	stdin, alive, err := os.Pipe()
	if err != nil {
		return s, err
	}
	defer stdin.Close()
	s.alive = alive
	// os/exec would cost a process more, to probe the kernel. Output to the reading end of a pipe goes nowhere.
	s.shell, err = syscall.ForkExec("/bin/sh", []string{"sh", "-c", `read -r _; rm -rf -- "$0"`, dir}, &syscall.ProcAttr{
		Dir: "/", Env: []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")},
		Files: []uintptr{stdin.Fd(), stdin.Fd(), stdin.Fd()}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
	return s, os.NewSyscallError("/bin/sh", err)
}

// Sweep removes the directory now.
func (s *Sweeper) Sweep() {
	err := os.RemoveAll(s.dir)
	if err == nil && s.shell != 0 { // otherwise the shell tries again
		_ = syscall.Kill(s.shell, syscall.SIGKILL)
	}
	_ = s.alive.Close()
	if s.shell != 0 {
		_, _ = syscall.Wait4(s.shell, nil, 0, nil)
	}
}
