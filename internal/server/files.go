package server

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/view"
	"github.com/envofs/envofs/pack"
)

// tree builds the view of the current state.
func (s *Server) tree() *fs.Dir {
	now, all, handout := s.pack.state(), s.users(), *s.handout.Load()
	v := view.View{
		Pack: handout.Pack, Logins: s.logins.Logins(),
		Harnesses: all.harnesses(), Secrets: s.guard.Mode(),
		Source: now.spec.Arg(), LoadedAt: now.loadedAt,
		EnvoDir: mount.EnvoDir, OnlyRuns: all.up() == nil,
		Access: view.Access{
			Handout: handout, Tokens: slices.Concat(s.logins.Tokens(), s.retired.After(handout)),
			Route: s.broker.Route(), Certificates: s.broker.Certificates(), Socket: s.brokerSocket,
			Program: proc.Program(), Admit: s.admit,
		},

		Doctor:     func() []byte { return []byte(through(s.reporting, s.report).Format(doctor.Level.Label)) },
		DoctorJSON: func() []byte { return message.JSON(through(s.reporting, s.report)) },
		Status:     func() []byte { return message.JSON(through(s.reporting, s.status)) },
		Audit:      s.guard.Audit,
		Refresh:    s.refreshOnRequest,
		Renew:      s.logins.RenewNow,
	}
	if !s.request.Attach {
		return v.Whole()
	}
	if strings.HasSuffix(s.site.Mountpoint, "/"+mount.LiveDir) {
		v.EnvoDir = mount.LiveDir
	}
	return v.Attached(s.site.IgnoredByGit)
}

// admit decides an open of a secret file.
func (s *Server) admit(caller fs.Caller, file string, class view.FileClass) syscall.Errno {
	s.swapping.RLock()
	s.swapping.RUnlock() //nolint:staticcheck // it only waits
	admitted := through(s.admitting, func() bool { return s.guard.Admit(caller, file, class) })
	switch {
	case !admitted:
		return syscall.EACCES
	case class == view.Credential && s.logins.Opened(path.Base(file), caller.Thread):
		return syscall.ESTALE // it was renewed, and the kernel will open the new file
	}
	return 0
}

func (s *Server) report() doctor.Report {
	<-s.mounted
	now := s.pack.state()
	facts := doctor.Facts{
		Now: time.Now(), Pack: now.pack, Logins: s.logins.Logins(), Harnesses: s.users().harnesses(),
		Source: now.spec, State: now.source, RefreshErr: now.loadErr, KeyFiles: now.keyFiles,
		Attached: s.request.Attach, Dynamic: proc.IsDynamic(), Bound: s.boundFacts(),
	}
	if attempt, refused := s.guard.LastRefused(); refused {
		facts.LastRefused = &attempt
	}
	if s.workdir != nil {
		facts.Places = s.workdir.Survey(s.plan())
		facts.LinkErr = *s.linkErr.Load()
		facts.BarredLogins = s.barredLogins(facts.Logins)
		facts.OwnLogins = ownLogins(facts.Places)
		facts.DenyRules = doctor.DenyRules(s.workdir.Dir(), facts.Harnesses)
		facts.EnvFiles = doctor.EnvFiles(s.workdir.Dir(), filepath.Join(s.workdir.Dir(), mount.EnvoDir), now.pack)
	}
	return doctor.Mount(facts)
}

func (s *Server) status() mount.Status {
	now, all := s.pack.state(), s.users()
	m, _ := s.current()
	manifest := now.pack.Manifest
	status := mount.Status{
		ID: s.self, Mountpoint: m.Point, Source: now.spec.String(),
		Project: manifest.Project, Environment: manifest.Environment, PackVersion: manifest.PackVersion,
		Harnesses: all.harnessNames(), Secrets: string(s.guard.Mode()),
		SecretKeys: now.pack.Env.Names(func(pack.Var) bool { return true }), Skills: manifest.SkillNames(pack.Bundled),
		AllowUIDs: s.request.AllowUIDs, Watch: interval(all.watch()), MountedAt: s.started.UTC(), LastRefresh: now.lastRefresh,
		Counters: mount.Counters{Counters: s.fs.Counters(), Refreshes: now.refreshes, FailedRefreshes: now.failures},
	}
	if s.request.Attach {
		status.Workdir = m.Workdir()
	}
	return status
}
