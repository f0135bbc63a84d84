// Package server is the registry: its HTTP API, and the packs and tokens that it
// keeps in a bucket. It never looks inside a bundle, and has no state of its own
// but rate limits, so any number of replicas may share a store.
package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/envofs/envofs/internal/registry/server/bucket"
)

const (
	headerTimeout = 10 * time.Second
	// stepTimeout bounds a request without a bundle, and each step of a bundle.
	stepTimeout = time.Minute
	stepSize    = 256 << 10
	maxRequest  = time.Hour
)

// Limits bound what clients may ask.
type Limits struct {
	MaxSize int64   // of a bundle, in bytes
	Rate    float64 // requests a second for each token, with bursts of twice that
}

type api struct {
	Limits
	log      *slog.Logger
	bucket   *bucket.Bucket
	packs    *Packs
	tokens   *Tokens
	limiters sync.Map // of token id to *rate.Limiter
}

// New returns a server of the store, with its time-outs set.
func New(store *bucket.Bucket, limits Limits, log *slog.Logger) *http.Server {
	a := &api{Limits: limits, log: log, bucket: store, packs: NewPacks(store), tokens: NewTokens(store)}
	mux := http.NewServeMux()
	mux.Handle("PUT /v1/packs/{project}/{environment}", a.endpoint(a.push))
	mux.Handle("GET /v1/packs/{project}/{environment}/latest", a.endpoint(a.pull))
	mux.Handle("GET /v1/whoami", a.endpoint(whoami))
	mux.HandleFunc("GET /healthz", a.health)
	return &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       stepTimeout,
		WriteTimeout:      stepTimeout,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
}

// A call is one request, and what the log will say of it.
type call struct {
	w http.ResponseWriter
	r *http.Request

	token   Token
	ref     string
	version int
	bytes   int64 // of a bundle, in or out
	status  int   // 0 until the header is written
}

// A refusal is an error that the client is told. Any other is the store's, and
// only the log has its text.
type refusal struct {
	status int
	error
}

// endpoint wraps a handler in what all share: the token, its rate and the log.
func (a *api) endpoint(handle func(context.Context, *call) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), maxRequest)
		defer cancel()
		c, start := &call{w: w, r: r}, time.Now()
		w.Header().Set("Cache-Control", "no-store")
		err := a.admit(ctx, c)
		if err == nil {
			err = handle(ctx, c)
		}
		if refused, ok := errors.AsType[refusal](err); ok {
			c.reply(refused.status, problem{refused.Error()})
		} else if err != nil && c.status == 0 {
			c.reply(http.StatusServiceUnavailable, storeFailed)
		}
		level := slog.LevelInfo
		if c.status >= http.StatusInternalServerError {
			level = slog.LevelError
		}
		// The route stands in for the URL, where a client may have put a token.
		attrs := []any{
			"route", r.Pattern, "ref", c.ref, "status", c.status, "version", c.version, "bytes", c.bytes,
			"tokenId", c.token.ID, "remote", r.RemoteAddr, "ms", time.Since(start).Milliseconds(),
		}
		if err != nil {
			attrs = append(attrs, "error", err.Error())
		}
		a.log.Log(ctx, level, "request", attrs...)
	}
}

func (a *api) admit(ctx context.Context, c *call) (err error) {
	unauthorized := func(err error) error {
		c.w.Header().Set("WWW-Authenticate", "Bearer")
		return refusal{http.StatusUnauthorized, err}
	}
	scheme, secret, _ := strings.Cut(c.r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return unauthorized(errors.New("a bearer token is required"))
	}
	c.token, err = a.tokens.check(ctx, secret)
	if errors.Is(err, errUnknownToken) || errors.Is(err, errExpiredToken) {
		return unauthorized(err)
	}
	if err != nil {
		return err
	}
	limiter, _ := a.limiters.LoadOrStore(c.token.ID, rate.NewLimiter(rate.Limit(a.Rate), int(math.Ceil(2*a.Rate))))
	if !limiter.(*rate.Limiter).Allow() {
		c.w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(1/a.Rate))))
		return refusal{http.StatusTooManyRequests, errors.New("this token is over its rate limit")}
	}
	return nil
}

type problem struct {
	Error string `json:"error"`
}

var storeFailed = problem{"the registry's store failed; its log has the cause"}

func (c *call) reply(status int, body any) {
	c.w.Header().Set("Content-Type", "application/json")
	c.writeHeader(status)
	_ = json.NewEncoder(c.w).Encode(body) // the client may have gone
}

func (c *call) writeHeader(status int) {
	c.status = status
	c.w.WriteHeader(status)
}

// allow gives the connection more time.
func (c *call) allow(read, write time.Duration) {
	control := http.NewResponseController(c.w)
	_ = control.SetReadDeadline(time.Now().Add(read))
	_ = control.SetWriteDeadline(time.Now().Add(write))
}

func (a *api) health(w http.ResponseWriter, r *http.Request) {
	c := &call{w: w, r: r}
	if err := a.bucket.Check(r.Context()); err != nil {
		a.log.Error("unhealthy", "error", err.Error())
		c.reply(http.StatusServiceUnavailable, storeFailed)
		return
	}
	c.reply(http.StatusOK, map[string]bool{"ok": true})
}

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
