package server

import (
	"os"
	"path"
	"sync"
	"time"

	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/view"
	"github.com/envofs/envofs/internal/workdir"
)

// plan is what the workdir should have now.
func (s *Server) plan() workdir.Plan {
	manifest, harnesses, logins := s.pack.state().pack.Manifest, s.users().harnesses(), s.logins.Logins()
	barred := s.barredLogins(logins)
	return workdir.Plan{Note: s.note(), Links: func(envoDir string) []workdir.Link {
		links := view.Links(manifest, harnesses, envoDir)
		for _, l := range logins {
			if view.Linkable(l.TargetPath) && barred[l.Provider] == nil {
				links = append(links, loginLink(l))
			}
		}
		return links
	}}
}

// barredLogins says, by provider, why a login must not be linked. The check may
// start a program, so each answer is kept.
func (s *Server) barredLogins(logins []login.Login) map[string]error {
	barred := map[string]error{}
	for _, l := range logins {
		check, _ := s.linkChecks.LoadOrStore(l.Provider, sync.OnceValue(func() error { return login.CheckLink(l.Provider, "") }))
		barred[l.Provider] = check.(func() error)()
	}
	return barred
}

// loginLink returns a link that displaces the user's own login only if that is dead and l is live.
func loginLink(l login.Login) workdir.Link {
	return workdir.Link{Path: l.TargetPath, Target: view.LoginTarget(l.Provider), Private: true, Displaces: func(path string) bool {
		return l.Live(time.Now()) && judgeOwnLogin(l.Provider, path) == doctor.DeadLogin
	}}
}

func (s *Server) link() error {
	<-s.mounted
	if s.workdir == nil {
		return nil
	}
	s.linking.Lock()
	defer s.linking.Unlock()
	err := s.workdir.Sync(s.plan())
	s.linkErr.Store(&err)
	return err
}

// ownLogins judges what the user has in the places of logins.
func ownLogins(places []workdir.Place) map[string]doctor.OwnLogin {
	judged := map[string]doctor.OwnLogin{}
	for _, p := range places {
		if path.Dir(p.Target) == view.LoginsDir && (p.State == workdir.Taken || p.State == workdir.Displaceable) {
			judged[path.Base(p.Target)] = judgeOwnLogin(path.Base(p.Target), p.Real)
		}
	}
	return judged
}

func judgeOwnLogin(provider, path string) doctor.OwnLogin {
	dead, err := login.Dead(provider, path, time.Now())
	_, notALink := os.Readlink(path)
	switch {
	case err != nil, dead && notALink == nil: // the user's own symlink is never moved
		return doctor.NoLogin
	case dead:
		return doctor.DeadLogin
	}
	return doctor.UsableLogin
}
