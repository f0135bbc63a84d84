package launch

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/keys"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/server"
	"github.com/envofs/envofs/internal/view"
	"github.com/envofs/envofs/internal/workdir"
)

// Up attaches the view to the workdir request.Dir. If the same source is
// attached already, Up refreshes it, repairs its links and applies the request.
func Up(request server.Request, key KeyFunc) (server.Ready, error) {
	ready, line, err := attach(request, key)
	if err == nil {
		line.close()
	}
	return ready, err
}

func resolveWorkdir(dir string) (string, error) {
	dir, err := mount.Resolve(dir)
	if err != nil {
		return "", fmt.Errorf("cannot attach to %w", err)
	}
	return dir, nil
}

// errVacant means that a workdir has no live server to join.
var errVacant = errors.New("the workdir is not attached")

// attach joins the workdir's server, or starts one.
func attach(request server.Request, key KeyFunc) (ready server.Ready, line *session, err error) {
	if request.Dir, err = resolveWorkdir(request.Dir); err != nil {
		return ready, nil, err
	}
	request.Attach = true
	// Each further try means that another command has just attached or detached.
	const tries = 50
	for try := range time.Duration(tries) {
		time.Sleep(try * try * time.Millisecond / 4)
		ready, line, err = join(request, key)
		if errors.Is(err, errVacant) {
			ready, line, err = start(request, key)
		}
		if !errors.Is(err, workdir.ErrAttached) && !errors.Is(err, workdir.ErrDetached) {
			return ready, line, err
		}
	}
	return ready, nil, message.WithHint(fmt.Errorf("cannot attach to %s: %w", request.Dir, err), "`envofs status` shows its server; try again when that is gone")
}

func join(request server.Request, loadKey KeyFunc) (ready server.Ready, line *session, err error) {
	table, err := mount.ReadTable()
	if err != nil {
		return ready, nil, err
	}
	m, mounted := table.In(request.Dir)
	if !mounted {
		return ready, nil, errVacant
	}
	status, err := m.Status()
	switch {
	case errors.Is(err, mount.ErrDead), errors.Is(err, mount.ErrNone): // a new server will clear it away
		return ready, nil, errVacant
	case err != nil:
		return ready, nil, err
	}

	// Whoever changes who may read the secrets must be able to read them anyway.
	if request.Secrets != "" && string(request.Secrets) != status.Secrets && !request.Visit {
		request.KeyRequired = true
		if request.Secrets == view.Open && agent.StartedUs() {
			return ready, nil, message.WithHint(errors.New("an agent cannot open the secret files of a live mount"),
				"give a command the values with `envofs run -c 'command \"$NAME\"'`, or the user runs this in a terminal of their own")
		}
	}
	var key *crypto.Key
	if request.KeyRequired {
		if key, err = loadKey(); err != nil {
			return ready, nil, err
		}
	} else {
		key, _ = keys.LoadQuietly() // the server can do without
		defer key.Close()
	}

	if line, err = dial(m, status); err != nil {
		return ready, nil, err
	}
	ready, err = line.ask(request, key)
	if err == nil {
		return ready, line, nil
	}
	line.close()
	if errors.Is(err, errNoReply) {
		err = workdir.ErrDetached
	}
	return ready, nil, err
}

func dial(m mount.Mount, status mount.Status) (*session, error) {
	dir := m.Workdir()
	conn, err := server.Dial(workdir.SocketPath(dir, status.ID))
	if err == nil {
		return &session{dir, status.PID, conn, json.NewDecoder(conn), conn.CloseWrite, conn}, nil
	}
	// A socket stays until its server has unmounted, so that may have happened just now.
	if now, err := m.Status(); err != nil || now.ID != status.ID {
		return nil, workdir.ErrDetached
	}
	return nil, message.WithHint(fmt.Errorf("%s is mounted, but its server is not in this journal: either the journal was deleted, or the mount is from another user, XDG_STATE_HOME or release", m.Point),
		"run `envofs down %s` first", message.ForShell(dir))
}
