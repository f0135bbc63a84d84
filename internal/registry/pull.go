package registry

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/pack"
)

// ErrNotModified is how Pull says that the caller has the latest bundle.
var ErrNotModified = errors.New("the registry has nothing new")

// envofs-registry names a damaged version in DamagedHeader. It passes over that
// version for a request that has SkipDamagedHeader.
const (
	DamagedHeader     = "Envofs-Damaged"
	SkipDamagedHeader = "Envofs-Skip-Damaged"
)

// A Tag identifies a bundle's bytes: by the server's ETag, or by a digest where
// it offers none. The zero Tag matches no bundle.
type Tag struct {
	etag   string
	digest [sha256.Size]byte
}

func newTag(etag string, bundle []byte) Tag {
	if etag != "" {
		return Tag{etag: etag}
	}
	return Tag{digest: sha256.Sum256(bundle)}
}

// A Blob is a bundle that nobody has authenticated yet. Call Commit once it has
// proved good, and Discard in any case.
type Blob struct {
	// Buffer is the caller's to change and to close.
	Buffer *crypto.Buffer
	Tag    Tag
	// Stale is set if the cache stood in for an unreachable registry.
	Stale *Stale
	// Skipped is set if a later version was passed over as damaged.
	Skipped bool

	draft *draft
}

// Stale says why a bundle may be out of date.
type Stale struct {
	Confirmed time.Time // when the registry last gave it as the latest
	Cause     error
}

// Downloaded reports whether the bundle came from the network and not the cache.
func (b *Blob) Downloaded() bool { return b.draft != nil }

// Commit makes the bundle, as it arrived, the cached one. A cache that cannot
// be written is done without.
func (b *Blob) Commit() { b.draft.commit() }

// Discard leaves the cache as it was, unless Commit came first.
func (b *Blob) Discard() { b.draft.discard() }

// Open returns the bundle for a new mount. That is the cached one if the
// registry confirms it or is unreachable, and otherwise a download.
func (c *Client) Open(ctx context.Context, ref pack.Ref) (*Blob, error) {
	return c.open(ctx, ref, c.hasty)
}

// Latest is Open for a writer. The cache never stands in for the registry, since
// the next version would then fork from what others see.
func (c *Client) Latest(ctx context.Context, ref pack.Ref) (*Blob, error) {
	blob, err := c.open(ctx, ref, c.patient)
	if err == nil && blob.Stale != nil {
		blob.Buffer.Close()
		return nil, blob.Stale.Cause
	}
	return blob, err
}

func (c *Client) open(ctx context.Context, ref pack.Ref, limit patience) (*Blob, error) {
	cached, err := c.slot(ref).open()
	if err != nil {
		return c.Pull(ctx, ref, Tag{})
	}
	defer cached.file.Close()
	blob, err := c.pull(ctx, ref, Tag{etag: cached.etag}, limit)
	if !errors.Is(err, ErrNotModified) && !errors.Is(err, ErrUnreachable) {
		return blob, err
	}
	blob, damage := cached.read()
	if damage != nil {
		return c.Pull(ctx, ref, Tag{})
	}
	if errors.Is(err, ErrUnreachable) {
		blob.Stale = &Stale{Confirmed: cached.confirmed, Cause: err}
	}
	return blob, nil
}

// Cached returns the last bundle that was committed, or nil. It calls no one,
// and is for telling whether a download is a rollback.
func (c *Client) Cached(ref pack.Ref) *Blob {
	cached, err := c.slot(ref).open()
	if err != nil {
		return nil
	}
	defer cached.file.Close()
	blob, _ := cached.read()
	return blob
}

// CachePath returns the file that holds what Cached returns.
func (c *Client) CachePath(ref pack.Ref) string { return c.slot(ref).path() }

// Pull downloads the latest bundle, or returns ErrNotModified if that is the
// one that the caller has. It never answers from the cache.
func (c *Client) Pull(ctx context.Context, ref pack.Ref, have Tag) (*Blob, error) {
	return c.pull(ctx, ref, have, c.patient)
}

func (c *Client) pull(ctx context.Context, ref pack.Ref, have Tag, limit patience) (*Blob, error) {
	blob, err := retry(ctx, limit, func() (*Blob, error) { return c.get(ctx, ref, have, limit.silence) })
	switch {
	case errors.Is(err, ErrNotModified):
		c.slot(ref).confirm(have.etag)
	case errors.Is(err, ErrRefused), errors.Is(err, ErrNotFound):
		c.slot(ref).drop()
	}
	return blob, err
}

func (c *Client) get(ctx context.Context, ref pack.Ref, have Tag, silence time.Duration) (*Blob, error) {
	dog := watch(ctx, silence)
	defer dog.stop()
	request := c.request(http.MethodGet, "v1/packs/"+ref.String()+"/latest")
	if have.etag != "" {
		request.Header.Set("If-None-Match", have.etag)
	}
	if c.SkipDamaged {
		request.Header.Set(SkipDamagedHeader, "1")
	}
	response, err := c.send(dog, request, "give "+ref.String())
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	etag, size := response.Header.Get("ETag"), response.ContentLength
	skipped := response.Header.Get(DamagedHeader) != ""
	switch {
	case have.etag != "" && !skipped && (response.StatusCode == http.StatusNotModified || etag == have.etag):
		return nil, ErrNotModified
	case response.StatusCode != http.StatusOK:
		return nil, c.unreachable(errNotRegistry)
	case size > c.maxSize:
		return nil, c.tooLarge(ref)
	}
	body := bufio.NewReader(&meter{Reader: response.Body, dog: dog, progress: c.Progress, total: size})
	// A captive portal or a wrong URL must not be reported as a wrong key.
	start, err := body.Peek(64)
	if isMarkup(start) || len(start) == 0 && errors.Is(err, io.EOF) {
		return nil, c.unreachable(errNotRegistry)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, c.cutShort(dog, err)
	}

	// The caller decodes the buffer in place, so the cache gets its copy now.
	blob := &Blob{Skipped: skipped, draft: c.slot(ref).draft(etag)}
	blob.Buffer, err = c.receive(dog, ref, body, size, blob.draft)
	if err != nil {
		blob.Discard()
		return nil, err
	}
	blob.Tag = newTag(etag, blob.Buffer.Bytes())
	if blob.Tag == have && !skipped {
		blob.Commit() // the same bytes, confirmed as of now
		blob.Buffer.Close()
		return nil, ErrNotModified
	}
	return blob, nil
}

// receive reads a body whose size is -1 if unknown, and copies it to cache.
func (c *Client) receive(dog *watchdog, ref pack.Ref, body io.Reader, size int64, cache *draft) (*crypto.Buffer, error) {
	if size < 0 {
		size = c.maxSize + 1 // pages cost nothing until they are written
	}
	buffer, err := crypto.NewBuffer(int(size))
	if err != nil {
		return nil, err
	}
	filled, err := fill(buffer.Bytes(), body, cache)
	switch {
	case int64(filled) > c.maxSize:
		err = c.tooLarge(ref)
	case err != nil && !errors.Is(err, io.EOF):
		err = c.cutShort(dog, err)
	default:
		buffer.Truncate(filled)
		return buffer, nil
	}
	buffer.Close()
	return nil, err
}

// fill reads body into space. Writing the cache takes as long as that, so another core does it.
func fill(space []byte, body io.Reader, cache *draft) (filled int, err error) {
	arrived := make(chan []byte, 256)
	var caching sync.WaitGroup
	caching.Go(func() {
		for part := range arrived {
			_, _ = cache.Write(part) // a draft never fails
		}
	})
	for filled < len(space) && err == nil {
		var n int
		n, err = body.Read(space[filled:])
		arrived <- space[filled : filled+n]
		filled += n
	}
	close(arrived)
	caching.Wait()
	return filled, err
}

func (c *Client) cutShort(dog *watchdog, cause error) error {
	return c.unreachable(fmt.Errorf("the bundle was cut short: %w", dog.blame(cause)))
}

func (c *Client) tooLarge(ref pack.Ref) error {
	return &failure{kind: ErrTooLarge, text: fmt.Sprintf("the bundle of %s is over the limit of %d MiB", ref, c.maxSize>>20)}
}
