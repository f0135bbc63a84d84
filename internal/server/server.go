// Package server is the process behind a mount. It loads a pack, serves its
// view, moves to newer versions, and takes everything down when it is told to
// stop, is unmounted, or loses its last user.
//
// A Server is made of:
//
//   - a follower (refresh.go), which has the pack and its source;
//   - its users (users.go), the commands whose harnesses and options apply;
//   - the tree and the reports (files.go), which are built from those two;
//   - the keeper of its broker (bound.go), if a secret is bound;
//   - for a workdir, its links (links.go) and a socket through which more
//     commands join (join.go).
//
// Its locks are taken in this order: switching, the follower's, membership, linking, showing.
// Code that answers the kernel takes none of them, apart from a refresh.
package server

import (
	"context"
	"math/rand/v2"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/internal/bound"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/internal/view"
	"github.com/envofs/envofs/internal/workdir"
	"github.com/envofs/envofs/pack"
)

// A Server is one mount.
type Server struct {
	request      Request // the first
	self         proc.ID
	started      time.Time
	pack         *follower
	guard        *view.Guard
	retired      secret.Retired
	logins       *login.Keeper
	broker       *bound.Keeper
	brokerSocket fs.Socket
	handout      atomic.Pointer[secret.Handout] // of the pack that is shown

	// These are set by the time mounted is closed. Requests can come sooner.
	site      workdir.Site
	fs        *fs.Server
	mount     mount.Mount
	workdir   *workdir.Attachment // nil for `envofs mount`
	socket    net.Listener        // nil if no one can join
	socketErr error
	mounted   chan struct{}

	// life ends when the server begins to stop, and cuts a refresh short.
	life context.Context
	end  context.CancelFunc

	switching    sync.RWMutex // is held for a whole join, and by one alone if that may change the source
	membership   sync.Mutex   // is held while a user joins or leaves
	founder      *user        // the command that started the server
	userList     atomic.Pointer[users]
	watchChanged chan struct{}

	linking    sync.Mutex // is held while the links are planned and made
	linkErr    atomic.Pointer[error]
	linkChecks sync.Map   // of login.CheckLink, by provider
	showing    sync.Mutex // is held while a tree is built and swapped in
	// swapping is held while the kernel learns of a tree. An open of a secret file waits
	// for that, so that no one has a new value while a masker still finds the old edition.
	swapping sync.RWMutex

	reporting, admitting gate

	detachOnce sync.Once
	detachErr  error
}

// Load reads the pack for a server that is yet to be mounted. The server owns key from here on.
func Load(ctx context.Context, request Request, key *crypto.Key, progress func(done, total int64)) (*Server, error) {
	loader := &source.Loader{Spec: request.Source, Key: key, Progress: progress}
	if _, err := loader.Load(ctx); err != nil {
		return nil, err
	}
	loader.Progress = nil

	s := &Server{
		request: request, self: proc.Self(), started: time.Now(), logins: login.NewKeeper(),
		reporting: newGate(), admitting: newGate(),
		mounted: make(chan struct{}), watchChanged: make(chan struct{}, 1),
	}
	s.life, s.end = context.WithCancel(context.Background())
	s.pack = follow(loader, s)
	all, founder := users{}.with(request, loader.Pack.Manifest.AllHarnesses())
	s.founder = founder
	s.userList.Store(&all)
	s.linkErr.Store(new(error))
	s.guard = view.NewGuard(all.secrets(request.Attach), request.Exempt)
	s.logins.Adopt(loader.Pack, key)
	s.broker = &bound.Keeper{Dir: request.Dir, Record: s.guard.RecordUse}
	s.brokerSocket = fs.Socket{Sought: sync.OnceFunc(func() { go s.startBroker() }), MayBind: isOwnChild}
	s.handOut(loader.Pack)
	return s, nil
}

func (s *Server) users() users { return *s.userList.Load() }

// Ready describes the mount as it is now. It fails if `down` has come first.
func (s *Server) Ready() (Ready, error) {
	ready := Ready{Status: s.status(), Doctor: s.report()}
	if s.request.Attach && !s.stillMounted() {
		return Ready{}, workdir.ErrDetached
	}
	if s.socketErr != nil {
		ready.Warnings = []string{"no other `envofs up` or `envofs run` can share this mount: " + s.socketErr.Error()}
	}
	return ready, nil
}

// Serve returns when ctx has ended, the view was unmounted or its last user has
// left, with everything undone. A signal on refresh asks for one.
func (s *Server) Serve(ctx context.Context, refresh <-chan os.Signal) error {
	unmounted := make(chan struct{})
	go func() {
		if s.mount.AwaitUnmount() != nil {
			<-s.fs.Done()
		}
		close(unmounted)
	}()
	go reserveThreads()
	time.AfterFunc(time.Second, releaseMemory) // of starting, once the first reader has been served
	go s.refreshWhenDue(refresh)
	if s.socket != nil {
		go s.acceptUsers()
	}
	var mishap string
	select {
	case <-ctx.Done():
		if !s.request.Foreground { // where a signal is the usual way to stop
			mishap = "it was told to stop by a signal, as at a shutdown"
		}
	case <-s.life.Done():
	case <-unmounted:
	case <-s.fs.Done():
	}
	return s.stop(mishap)
}

func (s *Server) stop(mishap string) error {
	s.end()
	s.broker.Close()
	s.membership.Lock() // a user who is leaving gets its reply first
	err := s.detach(mishap)
	s.membership.Unlock()
	s.logins.Close()
	s.pack.close()

	// The lock is not released: nothing may be shown again. A container may
	// still hold the view, so the kernel is told to forget what it has cached.
	s.showing.Lock()
	s.fs.Swap(new(fs.Dir))
	return err
}

func (s *Server) adopt(p *pack.Pack, key *crypto.Key) {
	s.logins.Adopt(p, key)
	s.handOut(p)
	s.show()
	s.startBroker()
}

// show serves the present state.
func (s *Server) show() {
	<-s.mounted
	s.showing.Lock()
	defer s.showing.Unlock()
	tree := s.tree()
	s.swapping.Lock()
	defer s.swapping.Unlock()
	s.fs.Swap(tree)
}

// refreshOnRequest is the refresh of the control file and of SIGHUP.
func (s *Server) refreshOnRequest() error {
	defer releaseMemory()
	s.broker.Retry()
	return s.pack.refresh(s.life)
}

// releaseMemory gives back a pack that was replaced or not needed. It lives
// outside the heap, so the collector would see no reason to run.
func releaseMemory() { go debug.FreeOSMemory() }

// refreshWhenDue refreshes on each signal and, with --watch, on a timer.
func (s *Server) refreshWhenDue(signals <-chan os.Signal) {
	for {
		var due <-chan time.Time
		if watch := s.users().watch(); watch > 0 {
			// The jitter keeps a fleet that started together from asking together.
			due = time.After(watch - rand.N(watch/5))
		}
		select {
		case <-s.life.Done():
			return
		case <-s.watchChanged:
		case <-signals:
			_ = s.refreshOnRequest() // control/status has the outcome
		case <-due:
			_ = s.pack.poll(s.life)
			if log := s.pack.state().lastRefresh; log != nil && log.Changed {
				releaseMemory()
			}
		}
	}
}
