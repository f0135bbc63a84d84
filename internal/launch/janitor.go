package launch

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/view"
	"github.com/envofs/envofs/internal/workdir"
)

// JanitorCommand is the hidden subcommand that calls JanitorMain.
const JanitorCommand = "_janitor"

// A janitor is a second process that cleans up if a server dies. It waits on a
// pipe from the server, which the kernel closes however that ends, kill -9 included.
// The pipe's first line is the chore. The rest is what the server printed as it crashed.
type janitor struct {
	process *exec.Cmd
	pipe    *os.File
}

const choreFormat = "%t %d %d\n" // attached, and the server's ID

// hireJanitor starts a janitor for this process's mountpoint or, if attached, its workdir.
func hireJanitor(dir string, attached bool) (*janitor, error) {
	chores, pipe, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer chores.Close()
	self := proc.Self()
	if _, err := fmt.Fprintf(pipe, choreFormat, attached, self.PID, self.Start); err != nil {
		return nil, err
	}
	j := &janitor{proc.Detached(JanitorCommand, dir), pipe}
	j.process.Stdin = chores
	if err := j.process.Start(); err != nil {
		return nil, fmt.Errorf("cannot start the process that cleans up after a crash: %w", err)
	}
	return j, nil
}

// dismiss ends the janitor before it does anything.
func (j *janitor) dismiss() {
	_ = j.process.Process.Kill()
	_ = j.process.Wait()
}

// JanitorMain is the janitor's process.
func JanitorMain(dir string) error {
	proc.CloseInherited()
	pipe := bufio.NewReader(os.Stdin)
	var attached bool
	var server proc.ID
	if _, err := fmt.Fscanf(pipe, choreFormat, &attached, &server.PID, &server.Start); err != nil {
		return err
	}
	const enough = 4096
	lastWords, _ := io.ReadAll(io.LimitReader(pipe, enough))
	_, _ = io.Copy(io.Discard, pipe)
	_ = awaitExit(dir, server) // its pipe may close a moment before its mount dies
	if attached {
		return workdir.Bury(dir, server, causeOfDeath(string(lastWords)), view.UsualLinks())
	}
	_, err := mount.ClearDead(dir) // a live one has replaced ours
	return err
}

// causeOfDeath is kept on disk, so it quotes only what the Go runtime words itself.
func causeOfDeath(lastWords string) string {
	switch {
	case lastWords == "":
		return "it was killed, as by `kill -9` or for lack of memory"
	case strings.Contains(lastWords, "failed to create new OS thread"), strings.Contains(lastWords, "pthread_create failed"):
		return "it could not start a thread, since the user was at the limit of `ulimit -u`"
	case strings.HasPrefix(lastWords, "envofs: "):
		return "it could not clear up as it stopped"
	}
	for line := range strings.Lines(lastWords) {
		for _, prefix := range []string{"fatal error: ", "panic: runtime error: ", "SIG"} {
			if strings.HasPrefix(line, prefix) {
				return fmt.Sprintf("it crashed (%.100s)", strings.TrimSpace(line))
			}
		}
	}
	return "it crashed"
}
