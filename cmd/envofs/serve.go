package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/internal/janitor"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/server"
)

// These two are how envofs starts itself. Their argument is only there for ps.
func init() {
	for name, run := range map[string]func() error{server.Command: serve, janitor.Command: janitor.Main} {
		register(&command{name: name, maxArgs: 1, setup: func(*pflag.FlagSet) func([]string) error {
			return func([]string) error { return run() }
		}})
	}
}

// serve runs a server on the request that comes on stdin.
func serve() error {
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
	if err != nil {
		return err
	}
	starting := ctx
	if !request.Foreground {
		starting = whileCommandWaits(ctx)
	}
	progress := newProgress("downloading")
	s, ready, err := server.Start(starting, request, key, progress.update)
	progress.clear()

	if !request.Foreground {
		// $(envofs mount … 2>&1) returns only once we have let go of stderr.
		if errors.Join(releaseStderr(), server.Reply(os.Stdout, ready, err)) != nil {
			stop() // no one was told of this mount
		}
	} else if err == nil {
		_ = printReady(ready, request.JSON) // an incomplete view stays, for its doctor file
		_, _ = daemon.SdNotify(false, daemon.SdNotifyReady)
	}
	if err != nil {
		return err
	}
	return s.Serve(ctx, hangups)
}

// whileCommandWaits ends when the command that started us closes our stdin.
func whileCommandWaits(parent context.Context) context.Context {
	ctx, cancel := context.WithCancel(parent)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	return ctx
}

func releaseStderr() error {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	return unix.Dup2(int(null.Fd()), 2)
}
