// Package editor lets a person change a text in their own editor, while the text
// and every file that the editor makes of it stay in memory.
package editor

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/proc"
)

const (
	dirPrefix = "envofs-edit-"
	homeName  = "home"
)

// A Session is one text in a private directory of a memory filesystem.
type Session struct {
	// Path is the file that holds the text.
	Path string

	script     string
	dir        string
	unlock     func()
	interrupts chan os.Signal
}

// Start puts text in a file with that name, or refuses if it could reach a disk.
// Until Close, Ctrl-C does not end this process, since editors have their own use for it.
func Start(name string, text []byte) (*Session, error) {
	script, err := chosenEditor()
	if err != nil {
		return nil, err
	}
	s := &Session{script: script, unlock: func() {}, interrupts: make(chan os.Signal, 1)}
	s.dir, err = makeMemoryDir()
	if err != nil {
		return nil, err
	}
	signal.Notify(s.interrupts, os.Interrupt, syscall.SIGQUIT)
	s.Path = filepath.Join(s.dir, name)
	if err := s.furnish(text); err != nil {
		s.Close()
		return nil, fmt.Errorf("cannot put the text in %s: %w", filepath.Dir(s.dir), err)
	}
	return s, nil
}

func makeMemoryDir() (string, error) {
	for _, parent := range []string{os.Getenv("XDG_RUNTIME_DIR"), "/dev/shm", os.TempDir()} {
		if !filepath.IsAbs(parent) || !inMemory(parent) {
			continue
		}
		removeAbandoned(parent)
		if dir, err := os.MkdirTemp(parent, dirPrefix); err == nil {
			return dir, nil
		}
	}
	return "", message.WithHint(errors.New("the text would reach a disk: none of $XDG_RUNTIME_DIR, /dev/shm and $TMPDIR is a memory filesystem that you can write to"),
		"`envofs pack --set NAME` changes a value without an editor")
}

// removeAbandoned removes the sessions of killed processes. A session gets its home
// only once it is locked, so one that is just starting is left alone.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), dirPrefix) {
			continue
		}
		dir := filepath.Join(parent, entry.Name())
		info, err := os.Lstat(filepath.Join(dir, homeName))
		if err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Getuid() && !disk.IsLocked(dir) {
			_ = os.RemoveAll(dir) // the next session tries again
		}
	}
}

func (s *Session) furnish(text []byte) error {
	unlock, err := disk.LockDir(s.dir, time.Second)
	if err != nil {
		return err
	}
	s.unlock = unlock
	if err := os.Mkdir(s.home(), 0o700); err != nil {
		return err
	}
	if err := os.Symlink(disk.ExpandHome("~/.terminfo"), filepath.Join(s.home(), ".terminfo")); err != nil {
		return err
	}
	return os.WriteFile(s.Path, text, 0o600)
}

func (s *Session) home() string { return filepath.Join(s.dir, homeName) }

// Close removes the text and all that the editor has left.
func (s *Session) Close() {
	_ = os.RemoveAll(s.dir) // the next session tries again
	s.unlock()
	signal.Stop(s.interrupts)
}

// Run starts the editor and waits for it.
func (s *Session) Run(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", "ulimit -c 0; "+s.script+` "$@"`, "editor", s.Path)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // lets it restore the terminal
	cmd.WaitDelay = 2 * time.Second
	// In an empty home the editor finds no setting or plugin that would save the text
	// elsewhere, and its history, caches and temporary files stay in memory.
	cmd.Env = proc.Environment(os.Environ()).
		Without("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "VIMINIT", "GVIMINIT", "EXINIT", "MICRO_CONFIG_HOME").
		With("HOME", s.home()).With("TMPDIR", s.home())
	if err := cmd.Run(); err != nil {
		return message.WithHint(fmt.Errorf("the editor failed (%w), so nothing has changed", err), "$VISUAL or $EDITOR names the editor")
	}
	return nil
}

// AskAgain asks whether to go back to the text. Without a terminal the answer is no.
func AskAgain(ctx context.Context) bool {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return false
	}
	fmt.Fprint(os.Stderr, "Go back to your text? (Y/n): ")
	answers := make(chan bool, 1)
	go func() {
		answer, err := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- err == nil && !strings.HasPrefix(strings.ToLower(strings.TrimSpace(answer)), "n")
	}()
	select {
	case again := <-answers:
		return again
	case <-ctx.Done():
		return false
	}
}
