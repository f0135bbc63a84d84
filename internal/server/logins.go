package server

import "github.com/envofs/envofs/internal/login"

// renewLogins carries out each renewal that comes due, until the server stops.
func (s *Server) renewLogins() {
	for {
		select {
		case renewal := <-s.logins.Due():
			go s.renew(renewal)
		case <-s.life.Done():
			return
		}
	}
}

// renew looks for a newer pack first, since its login would make the renewal needless.
func (s *Server) renew(renewal *login.Renewal) {
	defer renewal.End()
	looked := make(chan struct{})
	go func() {
		defer close(looked)
		_ = s.pack.poll(s.life) // a failure shows in the doctor
	}()
	renewal.Run(looked)
	if s.life.Err() == nil {
		s.show()
	}
}
