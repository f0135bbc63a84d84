package launch

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/server"
)

// A session is a command's line to a server: the pipes of one that it started,
// or the socket of one that it joined. The kernel hangs up for a command that is killed.
type session struct {
	dir      string
	pid      int
	requests io.Writer
	replies  *json.Decoder
	hangUp   func() error // the server can still reply after it
	incoming io.Closer
}

// errNoReply means that the server ended first.
var errNoReply = errors.New("the server ended before it answered")

func (s *session) ask(request server.Request, key *crypto.Key) (server.Ready, error) {
	_ = request.Send(s.requests, key) // fails only if the server has died, which shows next
	reply, err := s.await()
	return reply.Ready, err
}

// await reads a reply. A server may take long over a download, so it is given up
// on early only if it is stopped.
func (s *session) await() (server.Reply, error) {
	var reply server.Reply
	decoded := make(chan error, 1)
	go func() { decoded <- s.replies.Decode(&reply) }()
	start := time.Now()
	for lastRunning := start; ; {
		select {
		case err := <-decoded:
			if err != nil {
				return server.Reply{}, errNoReply
			}
			return reply, reply.Err()
		case <-time.After(time.Second / 2):
		}
		if !proc.Stopped(s.pid) {
			lastRunning = time.Now()
		}
		if time.Since(lastRunning) > mount.Patience || time.Since(start) > mount.LongestJob {
			return server.Reply{}, mount.Silent(s.dir, s.pid)
		}
	}
}

func (s *session) close() {
	_ = s.hangUp()
	_ = s.incoming.Close()
}

// awaitExit waits for a server whose view was unmounted.
func awaitExit(dir string, id proc.ID) error {
	// It lets a renewal finish first, since the issuer may have spent the old token.
	const patience = 45 * time.Second
	start := time.Now()
	for lastRunning := start; id.Alive(); time.Sleep(min(100*time.Microsecond+time.Since(start)/8, time.Second/4)) {
		if !proc.Stopped(id.PID) {
			lastRunning = time.Now()
		}
		if time.Since(lastRunning) > mount.Patience || time.Since(start) > patience {
			return message.WithHint(fmt.Errorf("%s is unmounted, but its server (pid %d) has not exited", dir, id.PID),
				"it still has the key, and a container may still read the view, until you run `kill -9 %d`", id.PID)
		}
	}
	return nil
}
