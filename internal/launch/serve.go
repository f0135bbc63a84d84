package launch

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/server"
)

// A Console is what a server prints through, while it has the command's terminal.
type Console struct {
	// Progress is told how a download goes, and Loaded that it is over.
	Progress func(done, total int64)
	Loaded   func()
	// Ready prints the result of a command that stays in the foreground.
	Ready func(ready server.Ready, asJSON bool)
}

// ServeMain is a server's process. Its request comes on stdin.
func ServeMain(console Console) error {
	proc.CloseInherited()
	if err := unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE)

	request, key, err := server.Receive(os.Stdin)
	if errors.Is(err, io.EOF) { // the command was killed, and no one is left to tell
		return nil
	}
	if err != nil {
		return err
	}
	if key == nil {
		return errors.New("the server got no key")
	}
	begin := beginInBackground
	if request.Foreground {
		begin = beginInForeground
	}
	s, j, err := begin(ctx, request, key, console)
	if err != nil {
		return err
	}
	if err := s.Serve(ctx, hangups); err != nil {
		return err // and the janitor has another try
	}
	j.dismiss()
	return nil
}

func beginInForeground(ctx context.Context, request server.Request, key *crypto.Key, console Console) (*server.Server, *janitor, error) {
	s, j, err := loadAndMount(ctx, request, key, console)
	if err != nil {
		return nil, nil, err
	}
	_ = debug.SetCrashOutput(j.pipe, debug.CrashOptions{}) // without it, a crash looks like a kill
	if ready, err := s.Ready(); err == nil {               // if `down` came first, Serve returns at once
		console.Ready(ready, request.JSON)
		_, _ = daemon.SdNotify(false, daemon.SdNotifyReady)
	}
	return s, j, nil
}

// beginInBackground answers the command that started us, which hangs up by closing our stdin.
func beginInBackground(ctx context.Context, request server.Request, key *crypto.Key, console Console) (*server.Server, *janitor, error) {
	starting, giveUp := context.WithCancel(ctx)
	hungUp := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		giveUp()
		close(hungUp)
	}()
	s, j, err := loadAndMount(starting, request, key, console)
	if err != nil {
		_ = os.Stderr.Close() // the command prints err
		_ = server.Reply{}.Send(os.Stdout, err)
		return nil, nil, err
	}
	// $(envofs mount … 2>&1) returns only once we have let go of its stderr.
	_ = unix.Dup2(int(j.pipe.Fd()), 2)
	ready, err := s.Ready()
	err = server.Reply{Ready: ready}.Send(os.Stdout, err)
	if request.Visit || err != nil { // a command that was killed before its reply leaves no mount
		go func() {
			<-hungUp
			s.FounderLeaves(os.Stdout)
		}()
	}
	return s, j, nil
}

// loadAndMount leaves nothing behind if it fails.
func loadAndMount(ctx context.Context, request server.Request, key *crypto.Key, console Console) (*server.Server, *janitor, error) {
	var j *janitor
	var hiring errgroup.Group // on another core, while the pack loads
	hiring.Go(func() (err error) {
		j, err = hireJanitor(request.Dir, request.Attach)
		return err
	})
	s, err := server.Load(ctx, request, key, console.Progress)
	console.Loaded()
	if err := hiring.Wait(); err != nil {
		return nil, nil, err
	}
	if err == nil {
		err = s.Mount(ctx)
	}
	if err != nil {
		j.dismiss()
		return nil, nil, err
	}
	return s, j, nil
}
