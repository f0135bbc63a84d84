package launch

import (
	"cmp"
	"fmt"
	"time"

	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/workdir"
)

// Down undoes `mount` or `up` at a command's DIR, and returns where that was.
// By then the server has exited, so that no bind mount of the view works either.
// The error is mount.ErrNone if there was nothing to undo.
func Down(dir string) (string, error) {
	m, abandoned, err := locate(dir)
	if abandoned == "" && err != nil {
		return "", err
	}
	var server proc.ID
	if at := cmp.Or(abandoned, m.Workdir()); at != m.Point {
		if server, err = workdir.Detach(at); server != (proc.ID{}) || abandoned != "" {
			return at, cmp.Or(err, awaitExit(server))
		}
	}
	// A bind mount of the view has a server that lives on, and one that does
	// not answer must not prevent the unmount.
	if status, _ := m.Status(); status.Mountpoint == m.Point {
		server = status.ID
	}
	if err := m.Unmount(); err != nil {
		return "", err
	}
	return m.Point, awaitExit(server)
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
