package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/view"
	"github.com/envofs/envofs/internal/workdir"
)

// atSocket calls use with a short name for path, since a socket's address holds
// only about 100 bytes. The directory's mode keeps other users out.
func atSocket[T any](path string, use func(*net.UnixAddr) (T, error)) (result T, err error) {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return result, err
	}
	defer dir.Close()
	return use(&net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)), Net: "unix"})
}

// Dial connects to the server of a workdir.
func Dial(socket string) (*net.UnixConn, error) {
	return atSocket(socket, func(address *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, address) })
}

func listen(socket string) (net.Listener, error) {
	listener, err := atSocket(socket, func(address *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", address) })
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // the socket is deleted with the workdir's record
	return listener, nil
}

func (s *Server) acceptUsers() {
	for s.life.Err() == nil {
		conn, err := s.socket.Accept()
		if err != nil {
			time.Sleep(100 * time.Millisecond) // as when no descriptor is free
			continue
		}
		go s.answer(conn)
	}
}

func (s *Server) answer(conn net.Conn) {
	defer conn.Close()
	request, key, err := Receive(conn)
	if err != nil {
		return
	}
	u, warnings, err := s.join(request, key)
	if err != nil {
		_ = Reply{}.Send(conn, err)
		return
	}
	ready, err := s.Ready()
	ready.Warnings = append(ready.Warnings, warnings...)
	_ = Reply{Ready: ready}.Send(conn, err) // if the command is gone, a visit ends next
	if u.visit {
		_, _ = io.Copy(io.Discard, conn)
		s.leave(u, conn)
	}
}

// FounderLeaves ends the use of the command that started the server, and tells w.
func (s *Server) FounderLeaves(w io.Writer) { s.leave(s.founder, w) }

// join refreshes, and adds the user of a request. If it fails, nothing has changed.
func (s *Server) join(request Request, key *crypto.Key) (u *user, warnings []string, err error) {
	// No one may join for one source while another takes its place.
	lock := s.switching.RLocker()
	if request.Switch {
		lock = &s.switching
	}
	lock.Lock()
	defer lock.Unlock()
	if err := s.conflict(request); err != nil {
		key.Close()
		return nil, nil, message.WithHint(err, "%s", cmp.Or(message.HintOf(err), "run `envofs down "+message.ForShell(request.Dir)+"` first"))
	}
	err = s.takeCredentials(request, key)
	switch {
	case s.life.Err() != nil: // reported below, under the lock
	case err != nil && (!request.Visit || !s.pack.state().pack.Meets(request.Source.Trust)):
		return nil, nil, fmt.Errorf("%v stays mounted as it was: %w", s.pack.state().pack.Manifest, err)
	case err != nil:
		warnings = []string{"the mount keeps the token that it has: " + err.Error()}
	}

	s.membership.Lock()
	defer s.membership.Unlock()
	if s.life.Err() != nil {
		return nil, nil, workdir.ErrDetached
	}
	all, u := s.users().with(request, s.pack.state().pack.Manifest.AllHarnesses())
	if err := s.setUsers(all); errors.Is(err, workdir.ErrDetached) {
		return nil, nil, err
	}
	return u, warnings, nil // the doctor names any link that failed
}

// takeCredentials refreshes with the request's source, token and key. Without new
// ones it cannot fail: what is mounted still works, and the doctor says why it is stale.
func (s *Server) takeCredentials(request Request, key *crypto.Key) error {
	defer releaseMemory()
	now := s.pack.state()
	spec := request.Source
	if !request.Switch || spec.Is(now.spec.String()) {
		spec = now.spec
		spec.Registry.Token = cmp.Or(request.Source.Registry.Token, spec.Registry.Token)
		spec.Trust, spec.Require = cmp.Or(request.Source.Trust, spec.Trust), request.Source.Require
	}
	switch {
	case key == nil && request.KeyRequired:
		return errors.New("the request has no key")
	case key == nil:
	case s.pack.hasKey(key):
		key.Close()
	default:
		// Unless the user named this key, it may be for other packs, and its failure is no error.
		if err := s.pack.reopen(s.life, spec, key); err == nil || request.KeyRequired {
			return err
		}
	}
	if !reflect.DeepEqual(spec, now.spec) {
		return s.pack.reopen(s.life, spec, nil)
	}
	_ = s.pack.refresh(s.life)
	return nil
}

// conflict says why this server cannot serve the request.
func (s *Server) conflict(request Request) error {
	now, all := s.pack.state(), s.users()
	has := func(format string, args ...any) error {
		return fmt.Errorf("%s already has %v, %s", request.Dir, now.pack.Manifest, fmt.Sprintf(format, args...))
	}
	joined, _ := all.with(request, now.pack.Manifest.AllHarnesses())
	mode := joined.secrets(true)
	unrecognisable := slices.ContainsFunc(request.Harnesses, func(name string) bool {
		h, _ := harness.Named(name)
		return h.Unrecognisable() && !slices.Contains(all.harnessNames(), h.Name)
	})
	another := !request.Source.Is(now.spec.String())
	switch {
	case another && !request.Switch:
		return message.WithHint(has("from %s", now.spec), "run `envofs down %s` first, or replace it with `envofs up %s --switch`",
			message.ForShell(request.Dir), request.Source.Command())
	case another && slices.ContainsFunc(all, func(u *user) bool { return u.visit }):
		return message.WithHint(has("which an `envofs run` has asked for and is using"), "end that run first")
	case request.Foreground:
		return has("with a server of its own")
	case request.Secrets != "" && request.Secrets != s.guard.Mode() && (request.Visit || !request.KeyRequired):
		return has("with --secrets %s", s.guard.Mode())
	case request.Secrets == "" && unrecognisable && mode == view.Guarded:
		return has("with --secrets guarded, which cannot tell this agent from you")
	case len(request.AllowUIDs) > 0 && !slices.Equal(request.AllowUIDs, s.request.AllowUIDs):
		return has("with other --allow-uid flags")
	}
	return nil
}

// setUsers makes the view and the links serve all. The caller holds membership.
func (s *Server) setUsers(all users) error {
	before := s.users()
	s.userList.Store(&all)
	s.guard.SetMode(all.secrets(s.request.Attach))
	if all.watch() != before.watch() {
		select {
		case s.watchChanged <- struct{}{}:
		default:
		}
	}
	s.show()
	return s.link()
}

// leave ends a use of the mount, and tells w. The last one out ends the server.
func (s *Server) leave(u *user, w io.Writer) {
	s.membership.Lock()
	defer s.membership.Unlock()
	if s.life.Err() != nil {
		_ = Reply{Exiting: true}.Send(w, nil)
		return
	}
	if rest := s.users().without(u); len(rest) > 0 {
		_ = s.setUsers(rest) // the doctor tells those who stay
		_ = Reply{}.Send(w, nil)
		return
	}
	s.end()
	_ = Reply{Exiting: true}.Send(w, s.detach(""))
}
