// Package registry is the client of an ENVO-PACK registry. It moves and caches
// opaque ciphertext and knows nothing of keys, so what it returns is untrusted
// until the caller has authenticated it.
//
// Every call ends in bounded time, whatever the server does.
package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/envofs/envofs/pack"
)

// MaxSize is the size in bytes of the largest bundle.
const MaxSize = pack.MaxSize

const (
	maxAnswer    = 64 << 10 // of a JSON answer or an error's text
	maxRedirects = 5
)

// A Client calls one registry.
type Client struct {
	// Progress, if set, is called as a bundle moves. The total is -1 when the
	// server does not give one.
	Progress func(done, total int64)
	// SkipDamaged asks for the latest version that is intact, where a later one is
	// not. That suits a writer, whose push mends the ref.
	SkipDamaged bool

	settings Settings
	base     *url.URL
	http     *http.Client
	maxSize  int64
	// hasty is for a call where the cache can stand in, and patient is for the rest.
	patient, hasty patience
}

// New checks the settings and returns a client. It calls no one.
func New(settings Settings) (*Client, error) {
	base, err := settings.baseURL()
	if err != nil {
		return nil, err
	}
	c := &Client{
		settings: settings,
		base:     base,
		maxSize:  MaxSize,
		patient:  patience{silence: 15 * time.Second, tries: 4, retryFor: 20 * time.Second},
		hasty:    patience{silence: 3 * time.Second, tries: 2, retryFor: 1500 * time.Millisecond},
	}
	c.http = &http.Client{
		CheckRedirect: c.checkRedirect,
		Transport: &http.Transport{
			Proxy:                 http.ProxyFromEnvironment,
			DisableCompression:    true, // it would hide the size
			ExpectContinueTimeout: time.Second,
			IdleConnTimeout:       90 * time.Second,
		},
	}
	return c, nil
}

// Close drops the connections that are kept for another call.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Format prints the registry's URL, whatever the verb.
func (c *Client) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, c.URL()) }

// URL returns the registry's address, which is safe to print.
func (c *Client) URL() string { return c.base.String() }

// An Identity is what a registry says of a token. Only Kind is always there.
type Identity struct {
	Kind      string `json:"kind"`
	Name      string `json:"name,omitempty"`
	Email     string `json:"email,omitempty"`
	Scope     string `json:"scope,omitempty"`
	Only      string `json:"only,omitempty"` // the project or ref that the token is confined to
	ExpiresAt string `json:"expiresAt,omitempty"`
}

// Whoami asks the registry whose token this is.
func (c *Client) Whoami(ctx context.Context) (Identity, error) {
	return retry(ctx, c.patient, func() (Identity, error) {
		dog := watch(ctx, c.patient.silence)
		defer dog.stop()
		response, err := c.send(dog, c.request(http.MethodGet, "v1/whoami"), "say whose token this is")
		if err != nil {
			return Identity{}, err
		}
		defer response.Body.Close()
		var who Identity
		if err := readJSON(response, &who); err != nil || who.Kind == "" {
			return Identity{}, c.unreachable(dog.blame(errNotRegistry))
		}
		return who, nil
	})
}

func (c *Client) request(method, path string) *http.Request {
	target := *c.base
	target.Path, target.RawPath = target.Path+"/"+path, ""
	// net/http waits for "100 Continue" only if the request says that it is HTTP/1.1.
	request := &http.Request{Method: method, URL: &target, ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{"User-Agent": {"envofs"}}}
	if c.settings.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.settings.Token)
	}
	return request
}

// send returns the response if it is a success or a 304. The action completes
// "the registry would not …" in errors.
func (c *Client) send(dog *watchdog, request *http.Request, action string) (*http.Response, error) {
	response, err := c.http.Do(request.WithContext(dog.ctx))
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // after a redirect, the URL may hold a signature
	}
	if refused, ok := errors.AsType[badRedirect](err); ok {
		return nil, fmt.Errorf("the registry %s %w", c, refused)
	}
	if err != nil {
		return nil, c.unreachable(dog.blame(err))
	}
	if response.StatusCode/100 == 2 || response.StatusCode == http.StatusNotModified {
		return response, nil
	}
	defer response.Body.Close()
	return nil, c.statusError(response, action)
}

type badRedirect string

func (b badRedirect) Error() string { return string(b) }

// checkRedirect is stricter than net/http, which hands the token on to other
// ports, to subdomains and to plain HTTP.
func (c *Client) checkRedirect(next *http.Request, via []*http.Request) error {
	switch {
	case len(via) > maxRedirects:
		return badRedirect("redirects too many times")
	case next.Method != via[0].Method:
		return badRedirect("answered a push with a redirect that would drop the bundle")
	case next.URL.Scheme == "http" && !c.settings.AllowHTTP && (c.base.Scheme == "https" || !isLoopback(next.URL)):
		return badRedirect("redirects to plain HTTP")
	}
	for _, hop := range append(via[:len(via):len(via)], next) {
		if hop.URL.Scheme != c.base.Scheme || !strings.EqualFold(hop.URL.Host, c.base.Host) {
			next.Header.Del("Authorization")
		}
	}
	return nil
}

func readJSON(response *http.Response, into any) error {
	return json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(into)
}

// patience bounds one call.
type patience struct {
	silence  time.Duration // how long nothing may move
	tries    uint
	retryFor time.Duration // no try starts later than this
}

// retry repeats try for as long as it finds the registry unreachable.
func retry[T any](ctx context.Context, limit patience, try func() (T, error)) (T, error) {
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: 100 * time.Millisecond, RandomizationFactor: 0.5, Multiplier: 3, MaxInterval: 5 * time.Second,
	}
	result, err := backoff.Retry(ctx, func() (T, error) {
		result, err := try()
		if !errors.Is(err, ErrUnreachable) || errors.Is(err, ErrDamaged) {
			err = backoff.Permanent(err)
		}
		return result, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(limit.tries), backoff.WithMaxElapsedTime(limit.retryFor))
	if err != nil && ctx.Err() != nil {
		return result, context.Cause(ctx)
	}
	return result, err
}
