package launch

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/workdir"
)

// Down undoes `mount` or `up` at a command's DIR, and returns where that was.
// By then the server has exited, so that no bind mount of the view works either.
// The error is mount.ErrNone if there was nothing to undo.
func Down(dir string) (string, error) {
	m, notMounted := mount.Find(dir)
	if notMounted != nil && !errors.Is(notMounted, mount.ErrNone) {
		return "", notMounted
	}
	// After a reboot a workdir has links and no mount. It counts if it is nearer.
	at, err := leftover(dir, m)
	if err != nil && notMounted != nil {
		return "", err
	} else if at != "" {
		server, err := workdir.Detach(at, proc.ID{})
		return at, cmp.Or(err, awaitExit(server))
	} else if notMounted != nil {
		return "", notMounted
	}

	server, err := workdir.Detach(m.Workdir(), proc.ID{})
	if server != (proc.ID{}) {
		return m.Workdir(), cmp.Or(err, awaitExit(server))
	}
	server = serverOf(m)
	if unmountErr := m.Unmount(); unmountErr != nil {
		return "", unmountErr
	}
	return m.Point, awaitExit(server)
}

// leftover returns the workdir that DIR names if the journal knows it and it is
// nearer than the mount that DIR names, which may be zero. Such a workdir has
// lost its server.
func leftover(dir string, m mount.Mount) (string, error) {
	at, err := mount.Resolve(dir)
	for ; err == nil && at != m.Point && at != m.Workdir(); at = filepath.Dir(at) {
		if known, err := workdir.Known(at); known || err != nil {
			return at, err
		} else if dir != "" || at == "/" {
			break
		}
	}
	return "", err
}

// serverOf returns the process to wait for once m is unmounted, or zero.
func serverOf(m mount.Mount) proc.ID {
	answer := make(chan proc.ID, 1)
	go func() {
		// A bind mount of the view has a server that lives on.
		if status, _ := m.Status(); status.Mountpoint == m.Point {
			answer <- status.ID
		}
		close(answer)
	}()
	select {
	case id := <-answer:
		return id
	case <-time.After(2 * time.Second): // a stopped server must not prevent the unmount
		return proc.ID{}
	}
}

// awaitExit waits for a server whose view was unmounted.
func awaitExit(server proc.ID) error {
	// It lets a renewal finish first, since the issuer may have spent the old token.
	const patience = 45 * time.Second
	start := time.Now()
	for server.Alive() {
		if time.Since(start) > patience {
			return hint.With(fmt.Errorf("the view is unmounted, but its server (pid %d) has not exited", server.PID),
				"a container may still read it until you run `kill -9 %d`", server.PID)
		}
		time.Sleep(100*time.Microsecond + time.Since(start)/8)
	}
	return nil
}
