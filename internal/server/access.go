package server

import (
	"path"
	"slices"
	"syscall"

	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/view"
)

// access is how the view hands out secrets.
func (s *Server) access() view.Access {
	tokens := slices.Concat(s.logins.Tokens(), s.retired.After(s.pack.state().pack))
	return view.Access{Tokens: tokens, Program: proc.Program(), Admit: s.admit}
}

func (s *Server) admit(caller fs.Caller, file string, class view.FileClass) syscall.Errno {
	admitted := through(s.admitting, func() bool { return s.guard.Admit(caller, file, class) })
	switch {
	case !admitted:
		return syscall.EACCES
	case class == view.Credential && s.logins.Opened(path.Base(file), caller.Thread):
		return syscall.ESTALE // it was renewed, and the kernel will open the new file
	}
	return 0
}

// protection is what the doctor checks of that.
func (s *Server) protection() (p doctor.Protection) {
	p.Dynamic = proc.IsDynamic()
	if event, ok := s.guard.LastRefused(); ok {
		p.LastRefused = &event
	}
	return p
}
