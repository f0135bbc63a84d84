package agent

import (
	"io"
	"os/exec"
	"time"

	"github.com/creack/pty"
)

// runOnTerminal runs cmd on a terminal that it copies to console. Once quit is
// closed it presses Ctrl-D, as often as the program needs to become idle and leave.
func runOnTerminal(cmd *exec.Cmd, console io.Writer, quit <-chan struct{}) error {
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 120})
	if err != nil {
		return err
	}
	defer terminal.Close()
	go func() { _, _ = io.Copy(console, terminal) }()

	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	var again <-chan time.Time
	for {
		select {
		case err := <-exited:
			return err
		case <-quit:
			quit, again = nil, time.Tick(200*time.Millisecond)
		case <-again:
			_, _ = io.WriteString(terminal, "\x04")
		}
	}
}
