package server

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// stopTimeout is how long requests under way get to finish.
const stopTimeout = 25 * time.Second

// Serve answers on listener until ctx ends, and then lets the requests under way finish.
func Serve(ctx context.Context, srv *http.Server, listener net.Listener, log *slog.Logger) error {
	scheme, serve := "http", srv.Serve
	if srv.TLSConfig != nil {
		scheme, serve = "https", func(l net.Listener) error { return srv.ServeTLS(l, "", "") }
	}
	log.Info("listening", "url", scheme+"://"+listener.Addr().String())
	failed := make(chan error, 1)
	go func() { failed <- serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	log.Info("stopping")
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	if srv.Shutdown(ctx) != nil {
		return fmt.Errorf("stopped with requests that were still unanswered after %s", stopTimeout)
	}
	return nil
}
