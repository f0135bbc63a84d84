package launch

import (
	"errors"

	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/view"
	"github.com/envofs/envofs/internal/workdir"
)

// Down undoes `mount` or `up` at a command's DIR, and returns where that was.
// By then the server has exited, so that no bind mount of the view works either.
// The error is mount.ErrNone if there was nothing to undo.
func Down(dir string) (string, error) {
	m, lost, err := locate(dir)
	if lost != nil {
		return lost.Dir, downWorkdir(lost.Dir, m)
	}
	if err != nil && !errors.Is(err, mount.ErrNone) {
		return "", err
	}
	// A nearer workdir may have lost both its mount and its record.
	for _, at := range nearerThan(m, dir) {
		if found, err := workdir.Sweep(at, view.UsualLinks()); found || err != nil {
			return at, err
		}
	}
	switch {
	case err != nil:
		return "", err
	case m.Workdir() == m.Point:
		return m.Point, downMount(m)
	}
	return m.Workdir(), downWorkdir(m.Workdir(), m)
}

// downWorkdir takes m, which may be zero, for dir's mount if the journal has no record.
func downWorkdir(dir string, m mount.Mount) error {
	server, err := workdir.Detach(dir)
	switch {
	case err == nil:
		return awaitExit(dir, server)
	case !errors.Is(err, workdir.ErrNoRecord):
		return err
	}
	// A live server clears up from memory. Sweep is for what a dead one left.
	if m.Point != "" {
		if err := downMount(m); err != nil {
			return err
		}
	}
	_, err = workdir.Sweep(dir, view.UsualLinks())
	if errors.Is(err, mount.ErrHidden) { // another user's server, which is about to clear up
		return nil
	}
	return err
}

func downMount(m mount.Mount) error {
	// A bind mount of the view has a server that lives on, and one that does
	// not answer must not prevent the unmount.
	var server proc.ID
	if status, _ := m.Status(); status.IsAt(m.Point) {
		server = status.ID
	}
	if err := m.Unmount(); err != nil {
		return err
	}
	return awaitExit(m.Workdir(), server)
}
