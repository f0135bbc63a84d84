// Package launch is the commands' side of a mount: it starts a server, joins
// one that runs, and stops one.
package launch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/server"
)

// A KeyFunc fetches the key. It is called only if a server has to be started,
// since it may ask for a passphrase. The key stays the caller's.
type KeyFunc func() (*crypto.Key, error)

// Mount shows the whole view in the empty directory request.Dir. In the
// foreground it returns only if it fails.
func Mount(request server.Request, key KeyFunc) (ready server.Ready, err error) {
	if request.Dir, err = mount.Resolve(request.Dir); err != nil {
		return ready, hint.With(fmt.Errorf("cannot mount at %w", err), "MOUNTPOINT must be an empty directory")
	}
	// Whoever asks for the decrypted view means to read it.
	for _, agent := range proc.Agents(proc.Ancestry(os.Getppid())) {
		request.Exempt = append(request.Exempt, agent.ID)
	}
	return start(request, key)
}

func start(request server.Request, loadKey KeyFunc) (server.Ready, error) {
	if err := mount.Check(len(request.AllowUIDs) > 0); err != nil {
		return server.Ready{}, err
	}
	key, err := loadKey()
	if err != nil {
		return server.Ready{}, err
	}
	if request.Foreground {
		return server.Ready{}, become(request, key)
	}
	return spawn(request, key)
}

// spawn starts a server in the background, and waits until it is ready. Till
// then it shares our stderr, for progress and for what fusermount3 has to say.
func spawn(request server.Request, key *crypto.Key) (server.Ready, error) {
	process := proc.Detached(server.Command, request.Dir)
	process.Stderr = os.Stderr
	requests, inErr := process.StdinPipe()
	replies, outErr := process.StdoutPipe()
	if err := cmp.Or(inErr, outErr, process.Start()); err != nil {
		return server.Ready{}, fmt.Errorf("cannot start the server: %w", err)
	}
	// The server gives up if this closes before it is ready.
	defer requests.Close()
	defer replies.Close()
	_ = request.Send(requests, key) // fails only if the server has died, which shows next

	ready, err := server.AwaitReply(replies)
	if err == nil {
		return ready, nil
	}
	if exit := process.Wait(); errors.Is(err, io.EOF) {
		err = fmt.Errorf("the server ended before the view was ready: %w", cmp.Or(exit, err))
	}
	return ready, err
}

// become turns this process into the server. It keeps its pid, which a service
// manager watches, and sheds the environment that may hold the key.
func become(request server.Request, key *crypto.Key) error {
	requests, w, err := os.Pipe()
	if err != nil {
		return err
	}
	if err := cmp.Or(request.Send(w, key), w.Close(), unix.Dup2(int(requests.Fd()), 0), os.Chdir("/")); err != nil {
		return err
	}
	return syscall.Exec(proc.Binary, []string{proc.Name, server.Command, request.Dir}, proc.CleanEnvironment())
}
