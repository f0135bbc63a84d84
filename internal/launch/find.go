package launch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/server"
	"github.com/envofs/envofs/internal/workdir"
)

// Find is mount.Find, but does not pass over a workdir that has lost its mount.
// The one above it would have another environment's secrets.
//
// It takes no lock and writes nothing, and a live mount is found without the
// journal, so it works in a sandbox.
func Find(dir string) (mount.Mount, error) {
	m, lost, err := locate(dir)
	if lost != nil {
		return mount.Mount{}, lostError(*lost)
	}
	return m, err
}

// locate returns the mount that a command's DIR names or, if that is nearer, a
// workdir that the journal knows and that has no mount, as after a reboot.
func locate(dir string) (m mount.Mount, lost *workdir.Entry, err error) {
	m, err = mount.Find(dir)
	nearer := nearerThan(m, dir)
	if len(nearer) == 0 {
		return m, nil, err
	}
	entry, lookupErr := workdir.Lookup(nearer...)
	switch {
	case lookupErr == nil:
		return mount.Mount{}, &entry, nil
	case err != nil && !errors.Is(lookupErr, workdir.ErrNoRecord):
		return m, nil, lookupErr
	}
	return m, nil, err
}

// nearerThan lists the directories that a command's DIR could mean before it means m.
func nearerThan(m mount.Mount, dir string) []string {
	at, err := mount.Resolve(dir)
	if errors.Is(err, os.ErrNotExist) { // it was deleted, and may have links elsewhere
		at, err = filepath.Abs(dir)
	}
	if err != nil {
		return nil
	}
	var nearer []string
	for ; at != m.Point && at != m.Workdir(); at = filepath.Dir(at) {
		nearer = append(nearer, at)
		if dir != "" || at == "/" {
			break
		}
	}
	return nearer
}

// lostError says what became of a workdir that the journal knows, and that has no mount here.
func lostError(entry workdir.Entry) error {
	switch {
	case entry.Hidden:
		return mount.Hidden(entry.Dir)
	case entry.Changing:
		return message.WithHint(fmt.Errorf("%w at %s just now: its server is starting or stopping", mount.ErrNone, entry.Dir), "try again")
	}
	err := mount.ServerGone(entry.Dir)
	if cause := entry.Ending.Cause; cause != "" {
		err = fmt.Errorf("%w, because %s", err, cause)
	}
	if at := entry.Ending.At; !at.IsZero() {
		err = fmt.Errorf("%w (%s)", err, at.Local().Format(time.DateTime))
	}
	recipe := server.ReadRecipe(entry.Note)
	if recipe == nil {
		return err
	}
	return message.WithHint(fmt.Errorf("%w; it had %s, from: %s", err, recipe.Pack, recipe.Command()),
		"`envofs up --dir %s` brings it back, and `envofs down %[1]s` forgets it", message.ForShell(entry.Dir))
}
