package proc

import (
	"io"
	"os"
	"os/exec"
	"syscall"
)

// A Sweeper removes a directory if this process ends without doing so, as after kill -9.
type Sweeper struct {
	dir   string
	shell *exec.Cmd
	alive io.Closer // the shell's stdin, which the kernel closes however this process ends
}

// NewSweeper returns a Sweeper for dir. Its Sweep works even beside an error.
func NewSweeper(dir string) (*Sweeper, error) {
	s := &Sweeper{dir: dir, shell: exec.Command("/bin/sh", "-c", `read -r _; rm -rf -- "$0"`, dir)}
	s.shell.Dir, s.shell.Env = "/", []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	s.shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	var err error
	if s.alive, err = s.shell.StdinPipe(); err != nil {
		return s, err
	}
	return s, s.shell.Start()
}

// Sweep removes the directory now.
func (s *Sweeper) Sweep() {
	err := os.RemoveAll(s.dir)
	if s.shell.Process == nil {
		return
	}
	if err == nil { // otherwise the shell tries again
		_ = s.shell.Process.Kill()
	}
	_ = s.alive.Close()
	_ = s.shell.Wait()
}
