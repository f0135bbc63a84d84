package launch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/guard"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/janitor"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/quote"
	"github.com/envofs/envofs/internal/server"
	"github.com/envofs/envofs/internal/workdir"
)

// Up attaches the view to the workdir request.Dir. If the same source is
// attached already, Up repairs its links and refreshes it.
func Up(request server.Request, key KeyFunc) (ready server.Ready, err error) {
	if request.Dir, err = resolveWorkdir(request.Dir); err != nil {
		return ready, err
	}
	request.Attach = true
	starting := request
	if request.Run != (proc.ID{}) {
		starting.Secrets = cmp.Or(request.Secrets, guard.Closed)
	}
	// Each further try means that another command has just attached or detached.
	const tries = 10
	for range tries {
		if ready, joined, err := join(request); joined || err != nil {
			return ready, err
		}
		if ready, err = start(starting, key); !errors.Is(err, workdir.ErrAttached) {
			break
		}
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

func join(request server.Request) (ready server.Ready, joined bool, err error) {
	table, err := mount.ReadTable()
	m, mounted := table.In(request.Dir)
	if !mounted {
		return ready, false, err
	}
	status, err := m.Status()
	if errors.Is(err, mount.ErrDead) || err != nil && !m.Mounted() { // a new server will clear it away
		return ready, false, nil
	} else if err != nil {
		return ready, false, err
	}
	if err := conflict(request, status); err != nil {
		return ready, false, hint.With(err, "run `envofs down %s` first", quote.Shell(request.Dir))
	}
	user := workdir.User{Run: request.Run, Harnesses: request.Harnesses}
	joined, incomplete := workdir.Join(request.Dir, status.ID, user)
	if err := workdir.Fatal(incomplete); err != nil || !joined {
		return ready, false, err
	}
	// What is mounted still works, so neither of these fails the command.
	_, stale := m.Refresh()
	if incomplete != nil {
		ready.Warnings = append(ready.Warnings, incomplete.Error())
	}
	if ready.Status, err = m.Status(); err != nil {
		return ready, true, cmp.Or(stale, err)
	}
	return ready, true, m.ReadJSON(mount.DoctorFile, &ready.Doctor)
}

// conflict says why a mount with that status cannot serve the request.
func conflict(request server.Request, status mount.Status) error {
	has := func(format string, args ...any) error {
		return fmt.Errorf("%s already has %s, %s", request.Dir, status.Version(), fmt.Sprintf(format, args...))
	}
	unrecognisable := slices.ContainsFunc(request.Harnesses, func(name string) bool {
		h, _ := harness.Named(name)
		return h.Unrecognisable() && !slices.Contains(status.Harnesses, h.Name)
	})
	switch {
	case !request.Source.Is(status.Source):
		return has("from %s", status.Source)
	case request.Foreground:
		return has("with a server of its own")
	case request.Secrets != "" && string(request.Secrets) != status.Secrets:
		return has("with --secrets %s", status.Secrets)
	case request.Secrets == "" && unrecognisable && status.Secrets == string(guard.Guarded):
		return has("with --secrets guarded, which cannot tell this agent from you")
	case len(request.AllowUIDs) > 0 && !slices.Equal(request.AllowUIDs, status.AllowUIDs):
		return has("with other --allow-uid flags")
	case request.Watch > 0 && request.Watch.String() != status.Watch:
		return has("with another --watch")
	}
	return nil
}

// A Visit is a workdir that is attached for the length of one `envofs run`.
type Visit struct {
	server.Ready
	// Mount serves the workdir. Other runs, and `envofs up`, may share it.
	Mount mount.Mount

	janitor *janitor.Janitor
}

// Enter is Up for a run. If this process is killed, the visit ends by itself.
func Enter(request server.Request, key KeyFunc) (_ *Visit, err error) {
	if err := mount.Check(false); err != nil {
		return nil, err
	}
	v := new(Visit)
	if request.Dir, err = resolveWorkdir(request.Dir); err != nil {
		return nil, err
	}
	request.Run = proc.Self()
	if v.janitor, err = janitor.Hire(janitor.Chore{Dir: request.Dir, Run: request.Run}); err != nil {
		return nil, err
	}
	if v.Ready, err = Up(request, key); err == nil {
		v.Mount, err = mount.Find(request.Dir)
	}
	if err != nil {
		return nil, cmp.Or(err, v.Leave())
	}
	return v, nil
}

// Leave ends the visit. The last one out detaches the workdir.
func (v *Visit) Leave() error {
	defer v.janitor.Dismiss()
	ending, err := workdir.Leave(proc.Self())
	return cmp.Or(err, awaitExit(ending))
}
