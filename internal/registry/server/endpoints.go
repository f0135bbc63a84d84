package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/pack"
)

// maxRefPart is the longest name that a directory can hold.
const maxRefPart = 255

func whoami(_ context.Context, c *call) error {
	c.reply(http.StatusOK, registry.Identity{
		Kind:      "token",
		Name:      c.token.Name,
		Scope:     string(c.token.Scope),
		Only:      c.token.Only,
		ExpiresAt: c.token.ExpiresAt.Format(time.RFC3339),
	})
	return nil
}

// authorize returns the request's ref if the token may use it.
func (c *call) authorize(may func(pack.Ref) error) (pack.Ref, error) {
	ref, err := pack.ParseRef(c.r.PathValue("project") + "/" + c.r.PathValue("environment"))
	if err != nil || max(len(ref.Project), len(ref.Environment)) > maxRefPart {
		return ref, refusal{http.StatusBadRequest,
			fmt.Errorf(`a project or environment is up to %d letters, digits, ".", "_" and "-"`, maxRefPart)}
	}
	c.ref = ref.String()
	if err := may(ref); err != nil {
		return ref, refusal{http.StatusForbidden, err}
	}
	return ref, nil
}

// etag uses the blob's random name, so that a store that starts again from
// version 1 cannot confirm what a client cached from the old one.
func etag(v Version) string { return fmt.Sprintf(`"%d-%s"`, v.Number, v.Blob) }

func (a *api) pull(ctx context.Context, c *call) error {
	ref, err := c.authorize(c.token.mayPull)
	if err != nil {
		return err
	}
	head, err := a.packs.latest(ctx, ref)
	if errors.Is(err, errNothingPushed) {
		return refusal{http.StatusNotFound, err}
	}
	if err != nil {
		return err
	}
	latest := head.Version
	if head.damaged() {
		damage := c.damaged(head.Highest, fmt.Sprintf("its record, versions/%d, cannot be read", head.Highest))
		if c.r.Header.Get(registry.SkipDamagedHeader) == "" || latest.Number == 0 {
			return damage
		}
	}
	c.version = latest.Number
	header := c.w.Header()
	// The header may be a list, and a proxy may have marked the tag as weak.
	have := c.r.Header.Get("If-None-Match")
	if !head.damaged() && (have == "*" || strings.Contains(have, etag(latest))) {
		header.Set("ETag", etag(latest))
		c.writeHeader(http.StatusNotModified)
		return nil
	}
	bundle, err := a.packs.Open(ctx, ref, latest)
	if errors.Is(err, fs.ErrNotExist) {
		return c.damaged(latest.Number, "its bundle, blobs/"+latest.Blob+", is missing")
	}
	if err != nil {
		return err
	}
	defer bundle.Close()
	header.Set("ETag", etag(latest))
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Content-Length", strconv.FormatInt(latest.Size, 10))
	header.Set("X-Content-Type-Options", "nosniff")
	c.writeHeader(http.StatusOK)
	for c.r.Method != http.MethodHead && c.bytes < latest.Size {
		c.allow(stepTimeout, stepTimeout)
		n, err := io.CopyN(c.w, bundle, min(stepSize, latest.Size-c.bytes))
		c.bytes += n
		if err != nil {
			return err // the client sees a body shorter than its Content-Length
		}
	}
	return nil
}

// damaged marks the answer as being about a damaged version, and returns the
// refusal that describes it.
func (c *call) damaged(number int, how string) error {
	c.w.Header().Set(registry.DamagedHeader, strconv.Itoa(number))
	return refusal{http.StatusServiceUnavailable, fmt.Errorf("push %d of %s is damaged in the registry's store: %s", number, c.ref, how)}
}

func (a *api) push(ctx context.Context, c *call) error {
	ref, err := c.authorize(c.token.mayPush)
	if err != nil {
		return err
	}
	if c.r.ContentLength > a.MaxSize {
		return a.tooLarge()
	}
	c.allow(stepTimeout, maxRequest)
	v, err := a.packs.push(ctx, ref, &upload{call: c, api: a})
	if err != nil {
		return err
	}
	c.version = v.Number
	c.w.Header().Set("ETag", etag(v))
	c.reply(http.StatusOK, map[string]any{"ref": ref.String(), "version": v.Number})
	return nil
}

// mayReplace refuses a push that names the version it replaces, unless that is the latest.
func (c *call) mayReplace(latest Version) error {
	seen := c.r.Header.Get(registry.ReplacesHeader)
	if seen == "" || seen == registry.NoVersion && latest.Number == 0 || strings.Contains(seen, etag(latest)) {
		return nil
	}
	return refusal{http.StatusConflict, registry.ErrOvertaken}
}

func (a *api) tooLarge() error {
	return refusal{http.StatusRequestEntityTooLarge, fmt.Errorf("this registry takes bundles of up to %d bytes", a.MaxSize)}
}

// An upload is a push's body. It fails unless the bundle arrives whole, within
// the size limit, and at a step a minute or faster.
type upload struct {
	*call
	api     *api
	failure error // a refusal, once Read has returned one
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.r.Body.Read(p)
	step := u.bytes / stepSize
	u.bytes += int64(n)
	switch {
	case u.bytes > u.api.MaxSize:
		u.failure = u.api.tooLarge()
	case errors.Is(err, io.EOF) && u.bytes == 0:
		u.failure = refusal{http.StatusBadRequest, errors.New("the bundle is empty")}
	case err != nil && !errors.Is(err, io.EOF):
		u.failure = refusal{http.StatusBadRequest, fmt.Errorf("the bundle did not arrive whole: %w", err)}
	case err == nil && u.bytes/stepSize > step:
		u.allow(stepTimeout, maxRequest)
	}
	if u.failure != nil {
		return 0, u.failure
	}
	return n, err
}
