package launch

import (
	"errors"
	"fmt"

	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/server"
	"github.com/envofs/envofs/internal/workdir"
)

// A Visit is a workdir that is attached for the length of one `envofs run`.
type Visit struct {
	server.Ready
	// Mount serves the workdir. Other runs, and `envofs up`, may share it.
	Mount mount.Mount

	line *session
}

// Enter is Up for a run. If this process is killed, the visit ends by itself.
func Enter(request server.Request, key KeyFunc) (*Visit, error) {
	if err := mount.Check(false); err != nil {
		return nil, err
	}
	request.Visit = true
	ready, line, err := attach(request, key)
	if err != nil {
		return nil, err
	}
	table, err := mount.ReadTable()
	if m, mounted := table.In(line.dir); mounted {
		return &Visit{Ready: ready, Mount: m, line: line}, nil
	}
	line.close()
	if err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("cannot use %s: %w", line.dir, workdir.ErrDetached)
}

// Leave ends the visit. The last one out detaches the workdir.
func (v *Visit) Leave() error {
	defer v.line.close()
	_ = v.line.hangUp() // fails only if the server is gone, which shows next
	reply, err := v.line.await()
	switch {
	case errors.Is(err, errNoReply): // it was taken down, or it died and its janitor cleans up
		return nil
	case err != nil || !reply.Exiting:
		return err
	}
	return awaitExit(v.line.dir, v.ID)
}
