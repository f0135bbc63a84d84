package project

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/workdir"
)

// A User is the person whose command has met a project file that is not approved.
type User interface {
	// Confirm shows the project and asks. It reports false if there is no terminal.
	Confirm(Project) bool
	Say(format string, args ...any)
}

// For returns the project that applies to a command which runs in dir, and whose
// SOURCE or REF is arg. Without an arg the command needs an approved project. With
// one it goes on without, and gets the zero Project.
func For(arg, dir string, user User) (Project, error) {
	p, err := Read(dir)
	switch {
	case err != nil && arg == "":
		return Project{}, err
	case err != nil:
		if !errors.Is(err, ErrNone) {
			user.Say("going on without %v", err)
		}
		return Project{}, nil
	case p.Approved():
		return p, nil
	case arg != "" && p.Registry == "" && p.Trust == "":
		return Project{}, nil // it has nothing that the command must not miss
	case arg != "" && !p.Owns(arg):
		user.Say("going on without %s, which is not approved", p.Path())
		return Project{}, nil
	case !agent.StartedUs() && user.Confirm(p):
		return p, p.Approve()
	}
	return Project{}, p.errNotApproved()
}

func (p Project) errNotApproved() error {
	state := "is not approved yet"
	if _, err := os.Stat(p.approvalsDir()); err == nil {
		state = "has changed since it was approved"
	}
	asks := p.Source
	if p.Registry != "" {
		asks += " from " + p.Registry
	}
	return message.WithHint(fmt.Errorf("%s %s, and asks for %s", p.Path(), state, asks),
		"if this repository may have those secrets, the user runs `envofs allow` in it")
}

// approvalsDir has an empty file for each content that was approved in this
// place, so that going back to another branch does not ask again.
func (p Project) approvalsDir() string {
	return filepath.Join(disk.StateDir(), "approved", fmt.Sprintf("%x", sha256.Sum256([]byte(workdir.PlaceInRepository(p.Dir)))))
}

func (p Project) approvalFile() string {
	content := bytes.ReplaceAll(p.raw, []byte("\r\n"), []byte("\n")) // git may convert line ends in one worktree only
	return filepath.Join(p.approvalsDir(), fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(content, "\x00%s", p.sourceTarget()))))
}

// sourceTarget returns where a source's path leads from Dir. It is approved too,
// since a later commit could turn a bundle into a symlink to another environment.
func (p Project) sourceTarget() string {
	if isRef(p.Source) {
		return ""
	}
	target, err := filepath.EvalSymlinks(p.sourcePath())
	if err != nil || target == p.sourcePath() {
		return ""
	}
	if relative, _ := filepath.Rel(p.Dir, target); filepath.IsLocal(relative) {
		return relative
	}
	return target
}

// Approved reports whether the user has approved this content, in this repository.
func (p Project) Approved() bool {
	_, err := os.Stat(p.approvalFile())
	return err == nil
}

// ErrAgent refuses an approval that the user has not given.
var ErrAgent = message.WithHint(errors.New("an agent cannot approve a project file"), "the user runs `envofs allow` in a terminal of their own")

// Approve records that the user lets this repository use what the file names.
func (p Project) Approve() error {
	if agent.StartedUs() {
		return ErrAgent
	}
	err := os.MkdirAll(p.approvalsDir(), 0o700)
	if err == nil {
		err = os.WriteFile(p.approvalFile(), nil, 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot record the approval: %w", err)
	}
	return nil
}

// Revoke forgets every approval of the nearest project file at or above dir, which
// need not be readable, and returns its path.
func Revoke(dir string) (string, error) {
	dir = Locate(dir)
	if dir == "" {
		return "", ErrNone
	}
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return "", err
	}
	p := Project{Dir: dir}
	return p.Path(), os.RemoveAll(p.approvalsDir())
}
