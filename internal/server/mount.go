package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/view"
	"github.com/envofs/envofs/internal/workdir"
)

// Mount begins to serve. If that fails, or ctx has ended, nothing is left behind.
func (s *Server) Mount(ctx context.Context) error {
	mountView := s.mountAlone
	if s.request.Attach {
		mountView = s.attach
	}
	if err := mountView(ctx); err != nil {
		return err
	}
	close(s.mounted)
	go s.renewLogins()
	if s.request.Visit { // most runs have no container, and need not pay for the socket
		go s.startBrokerOnDemand()
	} else {
		s.startBroker()
	}
	return nil
}

// mountAlone mounts at a directory where that hides nothing. It holds the
// directory's lock meanwhile, so that two servers cannot both find it empty.
func (s *Server) mountAlone(ctx context.Context) error {
	point := s.request.Dir
	if err := vacate(point); err != nil {
		return err
	}
	dir, err := os.OpenFile(point, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return fmt.Errorf("cannot mount there: %w", err)
	}
	defer dir.Close()
	if err := disk.Lock(dir, mount.Patience); err != nil {
		return err
	}
	if err := vacate(point); err != nil { // the last holder of the lock may have mounted
		return err
	}
	switch _, err := dir.ReadDir(1); {
	case err == nil:
		return message.WithHint(fmt.Errorf("%s is not empty, and a mount would hide its files", point),
			"`envofs up SOURCE --dir %s` attaches to a directory that has files", message.ForShell(point))
	case !errors.Is(err, io.EOF):
		return err
	}
	return s.serveAt(ctx, workdir.Site{Mountpoint: point})
}

func (s *Server) attach(ctx context.Context) (err error) {
	s.workdir, err = workdir.Attach(s.request.Dir, s.plan(), view.UsualLinks(), func(site workdir.Site) (func() bool, error) {
		// The socket comes first, since a command that sees the mount will dial it.
		s.socket, s.socketErr = listen(site.Socket)
		return s.stillMounted, s.serveAt(ctx, site)
	})
	if s.workdir == nil {
		return err
	}
	s.linkErr.Store(new(err))
	return nil
}

func (s *Server) serveAt(ctx context.Context, site workdir.Site) (err error) {
	if err := context.Cause(ctx); err != nil { // the command has given up waiting
		return err
	}
	s.site = site
	const maxSourceLength = 255 // the kernel takes all of a mount's options in one page
	options := fs.Options{Source: fmt.Sprintf("%.*s", maxSourceLength, s.request.Source.Arg()), AllowUIDs: s.request.AllowUIDs}
	if s.fs, err = fs.Mount(site.Mountpoint, s.tree(), options); err != nil {
		return mount.Refused(site.Mountpoint, err)
	}
	table, _ := mount.ReadTable()
	m, found := table.At(site.Mountpoint)
	if found {
		s.mount = m
		return nil
	}
	if mount.Retract(site.Mountpoint) != nil {
		return message.WithHint(fmt.Errorf("%s was unmounted as soon as it was mounted", site.Mountpoint), "try again")
	}
	return mount.Unlisted(site.Mountpoint)
}

// vacate removes a dead mount at point, and refuses a live one.
func vacate(point string) error {
	if live, err := mount.ClearDead(point); !live {
		return err
	}
	return message.WithHint(fmt.Errorf("an environment is already mounted at %s", point),
		"`envofs refresh %s` updates it, and `envofs down %[1]s` unmounts it", message.ForShell(point))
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

func (s *Server) stillMounted() bool {
	_, mounted := s.current()
	return mounted
}

// detach unmounts the view and restores the workdir, the first time that it is called.
func (s *Server) detach(mishap string) error {
	s.detachOnce.Do(func() {
		if s.workdir != nil {
			s.detachErr = s.workdir.Release(mishap)
		}
		if m, mounted := s.current(); mounted {
			s.detachErr = errors.Join(s.detachErr, m.Unmount())
		}
	})
	return s.detachErr
}
