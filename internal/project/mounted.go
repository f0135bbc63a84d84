package project

import (
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/pack"
)

// Mounted describes the mount in a project's own directory, which is the one that
// `run` uses there. The zero value stands for none.
type Mounted struct {
	ref    pack.Ref
	status mount.Status
}

// Mounted asks the project's mount, if there is one.
func (p Project) Mounted() Mounted {
	if p.Dir == "" {
		return Mounted{}
	}
	m, err := mount.Find(p.Dir)
	if err != nil || m.Workdir() != p.Dir {
		return Mounted{}
	}
	status, err := m.Status()
	if err != nil {
		return Mounted{}
	}
	return Mounted{pack.Ref{Project: status.Project, Environment: status.Environment}, status}
}

// SayIfSwitched is for a command that named no environment, and so uses the project's.
func (m Mounted) SayIfSwitched(used pack.Ref, say func(format string, args ...any)) {
	if m.ref != (pack.Ref{}) && m.ref != used {
		say("using the project's %v, although %v is up here; name that one if you mean it", used, m.ref)
	}
}

// SayIfBehind is for a command that has made a new version of an environment.
func (m Mounted) SayIfBehind(changed pack.Ref, say func(format string, args ...any)) {
	if m.ref == changed && m.status.Watch == "" {
		say("%s stays up here, also for `envofs run`, until `envofs refresh`", m.status.Version())
	}
}
