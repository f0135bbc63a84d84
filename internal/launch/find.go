package launch

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/workdir"
)

// Find is mount.Find, but does not pass over a workdir that has lost its mount.
// The one above it would have another environment's secrets.
func Find(dir string) (mount.Mount, error) {
	m, abandoned, err := locate(dir)
	if abandoned != "" {
		return mount.Mount{}, mount.ServerGone(abandoned)
	}
	return m, err
}

// locate returns the mount that a command's DIR names or, if that is nearer, a
// workdir that the journal knows and that has no mount, as after a reboot.
func locate(dir string) (m mount.Mount, abandoned string, err error) {
	m, err = mount.Find(dir)
	at, unresolved := mount.Resolve(dir)
	if errors.Is(unresolved, os.ErrNotExist) { // it was deleted, and may have links elsewhere
		at, _ = filepath.Abs(dir)
	} else if unresolved != nil {
		return m, "", err
	}
	var nearer []string
	for ; filepath.IsAbs(at) && at != m.Point && at != m.Workdir(); at = filepath.Dir(at) {
		if nearer = append(nearer, at); dir != "" || at == "/" {
			break
		}
	}
	if len(nearer) == 0 {
		return m, "", err
	}
	abandoned, unreadable := workdir.FirstKnown(nearer)
	if err != nil { // a live mount is of use without the journal
		err = cmp.Or(unreadable, err)
	}
	return m, abandoned, err
}
