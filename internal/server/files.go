package server

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/view"
	"github.com/envofs/envofs/internal/workdir"
	"github.com/envofs/envofs/pack"
)

// tree builds the view of the current state.
func (s *Server) tree() *fs.Dir {
	now := s.state.Load()
	v := view.View{
		Pack: now.pack, Logins: s.logins.Logins(),
		Harnesses: s.harnesses, Secrets: s.guard.Mode(),
		Source: s.request.Source.Arg(), LoadedAt: now.loadedAt,
		EnvoDir: mount.EnvoDir, OnlyRuns: s.request.Run != proc.ID{}, Access: s.access(),

		Doctor:     func() []byte { return []byte(s.report().Format(doctor.Level.Label)) },
		DoctorJSON: func() []byte { return asJSON(s.report()) },
		Status:     func() []byte { return asJSON(s.status()) },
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

func (s *Server) report() doctor.Report {
	now := s.state.Load()
	facts := doctor.Facts{
		Now: time.Now(), Pack: now.pack, Logins: s.logins.Logins(), Harnesses: s.harnesses,
		Source: s.request.Source, State: now.source, RefreshErr: now.lastRefresh.Err(),
		Attached: s.request.Attach, Protection: s.protection(),
	}
	if s.request.Attach {
		facts.Places, facts.PlacesErr = workdir.Survey(s.self)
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
		Harnesses: s.harnessNames(), Secrets: string(s.guard.Mode()),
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
