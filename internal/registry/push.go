package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/pack"
)

// storeFactor lengthens the silence allowed once a bundle is sent: the last of
// it is still in socket buffers, and the server has yet to make it durable.
const storeFactor = 8

// ReplacesHeader makes a push conditional. It holds the ETag of the version to
// replace, or NoVersion. Other registries ignore it, whereas a proxy might act
// on If-Match.
const (
	ReplacesHeader = "Envofs-Replaces"
	NoVersion      = "none"
)

// Push publishes a bundle and returns the registry's number for it. Each PUT
// makes a version, so one is repeated only if it cannot have been stored.
func (c *Client) Push(ctx context.Context, ref pack.Ref, body io.ReaderAt, size int64) (version int, err error) {
	return c.push(ctx, ref, "", body, size)
}

// Replace is Push, but envofs-registry fails it with ErrOvertaken if its latest
// bundle is no longer the one seen. The zero Tag says that there was none.
func (c *Client) Replace(ctx context.Context, ref pack.Ref, seen Tag, body io.ReaderAt, size int64) (version int, err error) {
	if seen == (Tag{}) {
		seen.etag = NoVersion
	}
	return c.push(ctx, ref, seen.etag, body, size)
}

func (c *Client) push(ctx context.Context, ref pack.Ref, replaces string, body io.ReaderAt, size int64) (int, error) {
	if size > c.maxSize {
		return 0, c.tooLarge(ref)
	}
	return retry(ctx, c.patient, func() (int, error) {
		var connected atomic.Bool
		trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
		version, err := c.put(httptrace.WithClientTrace(ctx, trace), ref, replaces, body, size)
		f, ok := errors.AsType[*failure](err)
		if ok && errors.Is(f, ErrUnreachable) && f.status != http.StatusTooManyRequests && connected.Load() {
			return 0, message.WithHint(fmt.Errorf("the push may or may not have been stored: %s", f.text),
				"`envofs inspect %s` shows what the registry holds; pushing again does no harm", ref)
		}
		return version, err
	})
}

func (c *Client) put(ctx context.Context, ref pack.Ref, replaces string, body io.ReaderAt, size int64) (version int, err error) {
	dog := watch(ctx, c.patient.silence)
	defer dog.stop()
	progress := func(done, total int64) {
		if done == total {
			dog.extend(storeFactor*dog.silence, storeFactor*dog.silence)
		}
		if c.Progress != nil {
			c.Progress(done, total)
		}
	}
	request := c.request(http.MethodPut, "v1/packs/"+ref.String())
	request.Header.Set("Content-Type", "application/octet-stream")
	// A refusal then costs no upload. To keep the connection net/http would send
	// the body anyway, and the server's reset would hide its answer.
	request.Header.Set("Expect", "100-continue")
	request.Close = true
	if replaces != "" {
		request.Header.Set(ReplacesHeader, replaces)
	}
	request.ContentLength = size
	open := func() io.ReadCloser {
		return io.NopCloser(&meter{Reader: io.NewSectionReader(body, 0, size), dog: dog, progress: progress, total: size})
	}
	request.Body = open()
	request.GetBody = func() (io.ReadCloser, error) { return open(), nil }

	response, err := c.send(dog, request, "take "+ref.String())
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	var receipt struct{ Version int }
	if err := readJSON(response, &receipt); err != nil || receipt.Version <= 0 {
		return 0, c.unreachable(dog.blame(errNotRegistry))
	}
	// This machine refuses an older bundle from now on, so the cache needs this one.
	cached := c.slot(ref).draft(response.Header.Get("ETag"))
	if _, err := io.Copy(cached, io.NewSectionReader(body, 0, size)); err == nil {
		cached.commit()
	}
	cached.discard()
	return receipt.Version, nil
}
