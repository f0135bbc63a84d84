// Package launch has the processes of a mount, and what commands do with them:
// start a server, join one that runs, find it, and stop it.
//
// A command starts a server (ServeMain) and sends it a request. The server starts
// a janitor (JanitorMain), which cleans up if the server dies.
package launch

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/bound"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/server"
)

// A KeyFunc fetches the key. It is called only if the key is needed, since it may
// ask for a passphrase. The key stays the caller's.
type KeyFunc func() (*crypto.Key, error)

// Mount shows the whole view in the empty directory request.Dir. In the
// foreground it returns only if it fails.
func Mount(request server.Request, key KeyFunc) (ready server.Ready, err error) {
	if request.Dir, err = mount.Resolve(request.Dir); err != nil {
		return ready, message.WithHint(fmt.Errorf("cannot mount at %w", err), "MOUNTPOINT must be an empty directory")
	}
	// An agent that runs `envofs mount` means to read the view, so the guard lets it.
	for _, asker := range agent.Among(proc.Ancestry(os.Getppid())) {
		request.Exempt = append(request.Exempt, asker.ID)
	}
	ready, line, err := start(request, key)
	if err == nil {
		line.close()
	}
	return ready, err
}

// start starts a server. The caller closes the session, unless there is an error.
func start(request server.Request, loadKey KeyFunc) (server.Ready, *session, error) {
	if err := mount.Check(len(request.AllowUIDs) > 0); err != nil {
		return server.Ready{}, nil, err
	}
	key, err := loadKey()
	if err != nil {
		return server.Ready{}, nil, err
	}
	if request.Foreground {
		return server.Ready{}, nil, become(request, key)
	}
	return spawn(request, key)
}

// spawn starts a server in the background, and waits until it is ready. Till
// then it shares our stderr, for progress and for what fusermount3 has to say.
func spawn(request server.Request, key *crypto.Key) (server.Ready, *session, error) {
	process := proc.Detached(mount.ServeCommand, request.Dir)
	process.Env, process.Stderr = bound.ServerEnvironment(), os.Stderr
	requests, inErr := process.StdinPipe()
	replies, outErr := process.StdoutPipe()
	err := errors.Join(inErr, outErr)
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		return server.Ready{}, nil, fmt.Errorf("cannot start the server: %w", err)
	}
	id := proc.IDOf(process.Process.Pid)
	line := &session{request.Dir, process.Process.Pid, requests, json.NewDecoder(replies), requests.Close, replies}
	ready, err := line.ask(request, key)
	if err == nil {
		return ready, line, nil
	}
	line.close() // a server that is not ready yet gives up at that
	_, refused := errors.AsType[*server.Failure](err)
	switch {
	case refused:
		_ = awaitExit(request.Dir, id) // err says more
	case errors.Is(err, errNoReply):
		_ = process.Wait()
		err = message.WithHint(fmt.Errorf("the server ended before the view was ready: %v", process.ProcessState), "try again")
	}
	return ready, nil, err
}

// become turns this process into the server. It keeps its pid, which a service
// manager watches, and sheds the environment that may hold the key.
func become(request server.Request, key *crypto.Key) error {
	requests, w, err := os.Pipe()
	if err != nil {
		return err
	}
	if err := request.Send(w, key); err != nil {
		return err
	}
	w.Close()
	if err := unix.Dup2(int(requests.Fd()), 0); err != nil {
		return err
	}
	if err := os.Chdir("/"); err != nil {
		return err
	}
	return proc.Exec(proc.Binary, []string{proc.Name, mount.ServeCommand, request.Dir}, bound.ServerEnvironment())
}
