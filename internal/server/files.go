package server

import (
	"encoding/json"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/guard"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/view"
	"github.com/envofs/envofs/internal/workdir"
	"github.com/envofs/envofs/pack"
)

// tree builds the view of the current state.
func (s *Server) tree() *fs.Dir {
	now := s.state.Load()
	program, _ := os.Executable()
	v := view.View{
		Pack: now.pack, Logins: s.logins.Logins(), Tokens: s.logins.Tokens(),
		Harnesses: s.harnesses, Secrets: s.guard.Mode,
		Source: s.request.Source.Arg(), LoadedAt: now.loadedAt,
		EnvoDir: mount.EnvoDir, Program: program,

		Doctor:     func() []byte { return []byte(s.report().Format(doctor.Level.Label)) },
		DoctorJSON: func() []byte { return asJSON(s.report()) },
		Status:     func() []byte { return asJSON(s.status()) },
		Audit:      s.guard.Audit,
		Refresh:    s.refreshOnRequest,
		Admit:      s.admit,
	}
	if !s.request.Attach {
		return v.Whole()
	}
	if strings.HasSuffix(s.site.Mountpoint, "/"+mount.LiveDir) {
		v.EnvoDir = mount.LiveDir
	}
	return v.Attached(s.site.IgnoredByGit)
}

func (s *Server) admit(caller fs.Caller, file string, class guard.Class) syscall.Errno {
	switch {
	case !s.guard.Admit(caller, file, class):
		return syscall.EACCES
	case class == guard.Credential && s.logins.Opened(path.Base(file)):
		return syscall.ESTALE // it was renewed, and the kernel will open the new file
	}
	return 0
}

func (s *Server) report() doctor.Report {
	now := s.state.Load()
	facts := doctor.Facts{
		Now: time.Now(), Pack: now.pack, Logins: s.logins.Logins(), Harnesses: s.harnesses,
		Source: s.request.Source, Stale: now.stale, NewerInStore: now.newerInStore, RefreshErr: now.lastRefresh.Err(),
		Attached: s.request.Attach,
	}
	if s.request.Attach {
		facts.Places, facts.PlacesErr = workdir.Survey(s.self)
	}
	if event, ok := s.guard.LastRefused(); ok {
		facts.LastRefused = &event
	}
	return doctor.Mount(facts)
}

func (s *Server) status() mount.Status {
	now := s.state.Load()
	m, _ := s.current()
	manifest := now.pack.Manifest
	status := mount.Status{
		ID: s.self, Mountpoint: m.Point, Source: s.request.Source.String(),
		Project: manifest.Project, Environment: manifest.Environment, PackVersion: manifest.PackVersion,
		Harnesses: s.harnessNames(), Secrets: string(s.guard.Mode),
		SecretKeys: now.pack.Env.Names(func(pack.Var) bool { return true }), Skills: manifest.SkillNames(pack.Bundled),
		AllowUIDs: s.request.AllowUIDs, MountedAt: s.started.UTC(), LastRefresh: now.lastRefresh,
		Counters: mount.Counters{Counters: s.fs.Counters(), Refreshes: now.refreshes, FailedRefreshes: now.failures},
	}
	if s.request.Attach {
		status.Workdir = m.Workdir()
		if linked := workdir.Harnesses(s.self); len(linked) > 0 { // others may have joined
			status.Harnesses = linked
		}
	}
	if s.request.Watch > 0 {
		status.Watch = s.request.Watch.String()
	}
	return status
}

func (s *Server) harnessNames() []string {
	names := []string{}
	for _, h := range s.harnesses {
		names = append(names, h.Name)
	}
	return names
}

func asJSON(value any) []byte {
	text, _ := json.MarshalIndent(value, "", "  ") // our own types cannot fail
	return append(text, '\n')
}
