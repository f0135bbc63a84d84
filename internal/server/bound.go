package server

import (
	"os"
	"path/filepath"

	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/internal/doctor"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/secret"
	"github.com/envofs/envofs/pack"
)

// handOut gives the broker p's bound values, and makes the rest what the next tree shows.
func (s *Server) handOut(p *pack.Pack) {
	handout := secret.HandOut(p)
	s.broker.Update(handout)
	s.handout.Store(&handout)
}

// startBroker has the broker's clients served, if anything is bound. The view must
// be showing the latest handout, since that has the place for the socket.
func (s *Server) startBroker() {
	if len(s.handout.Load().Bindings) == 0 {
		return
	}
	m, _ := s.current()
	envo := m.Point
	if !s.request.Attach {
		envo = filepath.Join(envo, mount.EnvoDir)
	}
	s.broker.Start(envo)
}

// startBrokerOnDemand waits for a client at the port. A container's look for the socket does as well.
func (s *Server) startBrokerOnDemand() {
	if s.broker.AwaitClient() {
		s.startBroker()
	}
}

// isOwnChild keeps a container from taking the place of the broker's socket.
func isOwnChild(caller fs.Caller) bool {
	ancestry := proc.Ancestry(caller.Thread)
	if len(ancestry) == 0 { // hidepid hides an envofs process, which forbids dumps
		return caller.Thread != 0 && int(caller.UID) == os.Geteuid()
	}
	return len(ancestry) > 1 && ancestry[1].PID == os.Getpid()
}

func (s *Server) boundFacts() doctor.BoundFacts {
	return doctor.BoundFacts{Handout: *s.handout.Load(), State: s.broker.State()}
}
