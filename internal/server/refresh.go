package server

import (
	"context"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"time"

	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/workdir"
)

// refresh moves to the version that load gives. If that fails, all that
// changes is the record of it.
func (s *Server) refresh(load func(context.Context) (changed bool, err error)) error {
	<-s.mounted
	s.loading.Lock()
	defer s.loading.Unlock()
	if err := s.life.Err(); err != nil {
		return err
	}
	changed, err := load(s.life)

	next := *s.state.Load()
	next.source = s.loader.State()
	next.lastRefresh = &mount.RefreshLog{At: time.Now().UTC(), Changed: changed}
	next.refreshes++
	if err != nil {
		next.lastRefresh.Error, next.lastRefresh.Hint = err.Error(), hint.Of(err)
		next.failures++
	}
	if changed {
		next.pack, next.loadedAt = s.loader.Pack, time.Now()
	}
	s.showing.Lock()
	s.state.Store(&next)
	if changed {
		s.logins.Adopt(next.pack, s.loader.Key)
		s.fs.Swap(s.tree())
	}
	s.showing.Unlock()
	if changed && s.request.Attach {
		_ = workdir.Update(s.self, s.contents()) // the doctor names any link that is missing
	}
	return err
}

// show serves the current state anew, after a login was renewed.
func (s *Server) show() {
	<-s.mounted
	s.showing.Lock()
	defer s.showing.Unlock()
	s.fs.Swap(s.tree())
}

// refreshOnRequest is refresh for the control file and SIGHUP.
func (s *Server) refreshOnRequest() error {
	defer releaseMemory()
	return s.refresh(s.loader.Load)
}

// releaseMemory gives back a pack that was replaced or not needed. It lives
// outside the heap, so the collector would see no reason to run.
func releaseMemory() { go debug.FreeOSMemory() }

// refreshWhenDue refreshes on each signal and, with --watch, on a timer.
func (s *Server) refreshWhenDue(signals <-chan os.Signal) {
	for {
		var due <-chan time.Time
		if watch := s.request.Watch; watch > 0 {
			// The jitter keeps a fleet that started together from asking together.
			due = time.After(watch - rand.N(watch/5))
		}
		select {
		case <-s.life.Done():
			return
		case <-signals:
			_ = s.refreshOnRequest() // control/status has the outcome
		case <-due:
			if s.refresh(s.loader.Poll) == nil && s.state.Load().lastRefresh.Changed {
				releaseMemory()
			}
		}
	}
}
