// Package server is the process behind a mount. It loads a pack, serves its
// view, moves to newer versions, and takes everything down when it is told to
// stop or is unmounted.
package server

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/guard"
	"github.com/envofs/envofs/internal/janitor"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/internal/workdir"
	"github.com/envofs/envofs/pack"
)

// A Server is one mount.
type Server struct {
	request   Request
	self      proc.ID
	started   time.Time
	harnesses []harness.Harness
	guard     *guard.Guard
	logins    *login.Keeper
	janitor   *janitor.Janitor

	// These are set by the time mounted is closed. Requests can come sooner.
	site    workdir.Site
	fs      *fs.Server
	mount   mount.Mount
	mounted chan struct{}

	// life ends when the server begins to stop, and cuts a refresh short.
	life context.Context
	end  context.CancelFunc

	loading sync.Mutex // guards loader, and is held for a whole refresh
	loader  source.Loader
	showing sync.Mutex // is held while a tree is built and swapped in
	state   atomic.Pointer[state]
}

// A state is what the server shows at one time. The doctor and status files
// read it without a lock, since a refresh waits for their lookups.
type state struct {
	pack     *pack.Pack
	loadedAt time.Time
	source   source.State

	lastRefresh         *mount.RefreshLog
	refreshes, failures int
}

// Start loads the pack and mounts it. If that fails, or ctx ends first, nothing
// is left behind. The server owns key from here on.
func Start(ctx context.Context, request Request, key *crypto.Key, progress func(done, total int64)) (*Server, Ready, error) {
	s := &Server{
		request: request, self: proc.Self(), started: time.Now(), mounted: make(chan struct{}),
		loader: source.Loader{Spec: request.Source, Key: key, Progress: progress},
	}
	var hiring errgroup.Group // on the other core, while the pack loads
	hiring.Go(func() (err error) {
		s.janitor, err = janitor.Hire(janitor.Chore{Dir: request.Dir, Attached: request.Attach, Server: s.self})
		return err
	})
	_, err := s.loader.Load(ctx)
	s.loader.Progress = nil
	if err = cmp.Or(err, hiring.Wait()); err == nil {
		s.prepare()
		err = s.mountView(ctx)
	}
	if workdir.Fatal(err) != nil {
		if s.janitor != nil {
			s.janitor.Dismiss()
		}
		return nil, Ready{}, err
	}
	ready := Ready{Status: s.status(), Doctor: s.report()}
	if err != nil {
		ready.Warnings = []string{err.Error()}
	}
	return s, ready, nil
}

// prepare settles what depends on the first version of the pack.
func (s *Server) prepare() {
	p := s.loader.Pack
	names := s.request.Harnesses
	if len(names) == 0 && p.Manifest.Harness != "" {
		names = []string{p.Manifest.Harness}
	}
	for _, name := range names {
		h, _ := harness.Named(name)
		s.harnesses = append(s.harnesses, h)
	}
	s.guard = guard.New(s.request.Secrets, s.request.Exempt)
	if s.guard.Mode() == "" {
		s.guard.SetMode(guard.Guarded)
		if s.request.Attach && slices.ContainsFunc(s.harnesses, harness.Harness.Unrecognisable) {
			s.guard.SetMode(guard.Closed)
		}
	}
	s.life, s.end = context.WithCancel(context.Background())
	s.logins = login.NewKeeper()
	s.logins.Adopt(p, s.loader.Key)
	go s.renewLogins()
	s.state.Store(&state{pack: p, loadedAt: time.Now(), source: s.loader.State()})
}

// Serve returns when ctx has ended or the view was unmounted, with everything
// undone. A signal on refresh asks for one.
func (s *Server) Serve(ctx context.Context, refresh <-chan os.Signal) error {
	unmounted := make(chan struct{})
	go func() {
		if s.mount.AwaitUnmount() != nil {
			<-s.fs.Done()
		}
		close(unmounted)
	}()
	go s.refreshWhenDue(refresh)
	select {
	case <-ctx.Done():
	case <-unmounted:
	case <-s.fs.Done():
	}
	return s.stop()
}

func (s *Server) stop() error {
	s.end()
	err := s.unmountView()
	s.logins.Close()

	// Neither lock is released: nothing may be shown again. A container may
	// still hold the view, so the kernel is told to forget what it has cached.
	s.loading.Lock()
	s.showing.Lock()
	s.fs.Swap(new(fs.Dir))
	s.loader.Key.Close()
	if err == nil {
		s.janitor.Dismiss()
	}
	return err
}
