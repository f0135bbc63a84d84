package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/quote"
	"github.com/envofs/envofs/internal/workdir"
	"github.com/envofs/envofs/pack"
)

// mountView may return a workdir.IncompleteError for a view that did mount.
func (s *Server) mountView(ctx context.Context) error {
	serve := func(site workdir.Site) error {
		// A command that has given up may already have cleaned up, too.
		if err := context.Cause(ctx); err != nil {
			return err
		}
		return s.serveAt(site)
	}
	if s.request.Attach {
		user := workdir.User{Run: s.request.Run, Harnesses: s.harnessNames()}
		return workdir.Attach(s.request.Dir, s.contents(), user, serve)
	}
	dir, err := claim(s.request.Dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return serve(workdir.Site{Mountpoint: s.request.Dir})
}

func (s *Server) serveAt(site workdir.Site) (err error) {
	s.site = site
	const maxSourceLength = 255 // the kernel takes all of a mount's options in one page
	options := fs.Options{Source: fmt.Sprintf("%.*s", maxSourceLength, s.request.Source.Arg()), AllowUIDs: s.request.AllowUIDs}
	if s.fs, err = fs.Mount(site.Mountpoint, s.tree(), options); err != nil {
		return mount.Refused(site.Mountpoint, err)
	}
	table, err := mount.ReadTable()
	var found bool
	if s.mount, found = table.At(site.Mountpoint); err == nil && !found {
		err = fmt.Errorf("%s was unmounted as soon as it was mounted", site.Mountpoint)
	}
	close(s.mounted)
	return err
}

// claim checks that a mount at point would hide nothing, and keeps other
// servers from passing that check until the result is closed.
func claim(point string) (io.Closer, error) {
	if err := vacate(point); err != nil {
		return nil, err
	}
	dir, err := os.OpenFile(point, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot mount there: %w", err)
	}
	_ = syscall.Flock(int(dir.Fd()), syscall.LOCK_EX) // without it, at worst two mounts stack
	if err = vacate(point); err == nil {
		if _, err = dir.ReadDir(1); errors.Is(err, io.EOF) {
			return dir, nil
		} else if err == nil {
			err = hint.With(fmt.Errorf("%s is not empty, and a mount would hide its files", point),
				"`envofs up SOURCE --dir %s` attaches to a directory that has files", quote.Shell(point))
		}
	}
	dir.Close()
	return nil, err
}

// vacate removes a dead mount at point, and refuses a live one.
func vacate(point string) error {
	table, err := mount.ReadTable()
	m, mounted := table.At(point)
	switch {
	case !mounted:
		return err
	case m.Dead():
		return m.Unmount()
	}
	return hint.With(fmt.Errorf("an environment is already mounted at %s", point),
		"`envofs refresh %s` updates it, and `envofs down %[1]s` unmounts it", quote.Shell(point))
}

// current returns the mount where it is now, and whether it still is mounted.
func (s *Server) current() (mount.Mount, bool) {
	<-s.mounted
	table, _ := mount.ReadTable()
	// The kernel gives an ended mount's numbers to the next one at once.
	if m, found := table.Current(s.mount); found && s.fs.Connected() {
		return m, true
	}
	return s.mount, false
}

func (s *Server) unmountView() (err error) {
	if s.request.Attach {
		err = workdir.Release(s.self)
	}
	if m, mounted := s.current(); mounted {
		return errors.Join(err, m.Unmount())
	}
	return err
}

// contents is what a workdir links to.
func (s *Server) contents() workdir.Contents {
	m := s.state.Load().pack.Manifest
	contents := workdir.Contents{EnvFile: m.EnvFileName(), Skills: m.SkillNames(pack.Bundled)}
	for _, l := range s.logins.Logins() {
		if workdir.Linkable(l.TargetPath) {
			contents.Logins = append(contents.Logins, workdir.Login{Provider: l.Provider, Path: l.TargetPath, Live: l.Live(time.Now())})
		}
	}
	return contents
}
