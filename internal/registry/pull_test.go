package registry

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/envofs/envofs/internal/disk"
)

// An origin serves one bundle, or fails with a status.
type origin struct {
	mu     sync.Mutex
	bundle string
	status int
	noETag bool
	bodies int
}

func (o *origin) set(bundle string, status int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.bundle, o.status = bundle, status
}

func (o *origin) sent() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.bodies
}

func (o *origin) serve(w http.ResponseWriter, r *http.Request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.status != 0 {
		w.WriteHeader(o.status)
		return
	}
	if !o.noETag {
		w.Header().Set("ETag", `"`+o.bundle+`"`)
	}
	if r.Header.Get("If-None-Match") == `"`+o.bundle+`"` {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	o.bodies++
	_, _ = io.WriteString(w, o.bundle)
}

// open does what a new mount does with a good bundle.
func open(t *testing.T, c *Client) (string, *Blob) {
	t.Helper()
	blob, err := c.Open(t.Context(), ref)
	if err != nil {
		t.Fatal(err)
	}
	defer blob.Discard()
	defer blob.Buffer.Close()
	bundle := string(blob.Buffer.Bytes())
	clear(blob.Buffer.Bytes()) // as decoding in place would
	blob.Commit()
	return bundle, blob
}

func cacheFiles(t *testing.T) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(disk.CacheDir(), "registry/*/*"))
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestNewMountRevalidatesTheCacheWithoutADownload(t *testing.T) {
	o := &origin{bundle: "one"}
	c, _ := serve(t, o.serve)
	open(t, c)
	if got, blob := open(t, c); got != "one" || blob.Stale != nil || blob.Downloaded() || o.sent() != 1 {
		t.Errorf("got %q, %+v after %d bodies", got, blob, o.sent())
	}
	o.set("two", 0)
	if got, blob := open(t, c); got != "two" || !blob.Downloaded() {
		t.Errorf("got %q", got)
	}
}

func TestPullTellsAnUnchangedBundleWithOrWithoutETags(t *testing.T) {
	for _, noETag := range []bool{false, true} {
		o := &origin{bundle: "one", noETag: noETag}
		c, _ := serve(t, o.serve)
		_, first := open(t, c)
		if _, err := c.Pull(t.Context(), ref, first.Tag); !errors.Is(err, ErrNotModified) {
			t.Errorf("noETag=%v: got %v", noETag, err)
		}
		o.set("two", 0)
		blob, err := c.Pull(t.Context(), ref, first.Tag)
		if err != nil || string(blob.Buffer.Bytes()) != "two" {
			t.Fatalf("noETag=%v: got %v", noETag, err)
		}
		blob.Discard()
	}
}

func TestUnreachableRegistryGivesTheCacheAndItsAge(t *testing.T) {
	for _, status := range []int{http.StatusInternalServerError, http.StatusTooManyRequests} {
		o := &origin{bundle: "one"}
		c, _ := serve(t, o.serve)
		_, first := open(t, c)
		yesterday := time.Now().Add(-24 * time.Hour).Truncate(time.Second)
		if err := os.Chtimes(cacheFiles(t)[0], yesterday, yesterday); err != nil {
			t.Fatal(err)
		}
		o.set("", status)
		got, blob := open(t, c)
		if got != "one" || blob.Tag != first.Tag || !blob.Stale.Confirmed.Equal(yesterday) || !errors.Is(blob.Stale.Cause, ErrUnreachable) {
			t.Errorf("%d: got %q, %+v", status, got, blob.Stale)
		}
		if _, err := c.Pull(t.Context(), ref, first.Tag); !errors.Is(err, ErrUnreachable) {
			t.Errorf("%d: a refresh got %v", status, err)
		}

		o.set("one", 0)
		open(t, c)
		o.set("", status)
		if _, blob := open(t, c); !blob.Stale.Confirmed.After(yesterday) {
			t.Errorf("%d: a 304 did not renew the age", status)
		}
	}
}

func TestCacheIsNotUsedAfterARefusalEvenWhenUnreachable(t *testing.T) {
	for status, want := range map[int]error{401: ErrRefused, 403: ErrRefused, 404: ErrNotFound} {
		o := &origin{bundle: "one"}
		c, _ := serve(t, o.serve)
		open(t, c)
		o.set("", status)
		if _, err := c.Open(t.Context(), ref); !errors.Is(err, want) {
			t.Errorf("%d: got %v", status, err)
		}
		o.set("", http.StatusBadGateway)
		if _, err := c.Open(t.Context(), ref); !errors.Is(err, ErrUnreachable) {
			t.Errorf("after %d: got %v", status, err)
		}
	}
}

func TestDiscardedBlobLeavesTheCacheAlone(t *testing.T) {
	o := &origin{bundle: "good"}
	c, _ := serve(t, o.serve)
	open(t, c)
	o.set("forged", 0)
	blob, err := c.Open(t.Context(), ref)
	if err != nil {
		t.Fatal(err)
	}
	blob.Discard()
	if got := string(c.Cached(ref).Buffer.Bytes()); got != "good" || len(cacheFiles(t)) != 1 {
		t.Errorf("the cache holds %q in %v", got, cacheFiles(t))
	}
}

func TestCacheIsKeptPerRegistryAndRef(t *testing.T) {
	c, _ := serve(t, (&origin{bundle: "one"}).serve)
	open(t, c)
	other, _ := New(Settings{URL: c.URL() + "/other"})
	if c.Cached(ref) == nil || other.Cached(ref) != nil || c.Cached(otherRef) != nil {
		t.Error("the bundle is not cached for its own registry and ref alone")
	}
}

func TestDamagedCacheIsDownloadedAgain(t *testing.T) {
	for _, damaged := range []string{"", "\"one\"\n", "\"one\"\n\x00\x00\x00\x00\x00\x00\x00", "\x00\n1234567"} {
		c, _ := serve(t, (&origin{bundle: "one"}).serve)
		open(t, c)
		if err := os.WriteFile(cacheFiles(t)[0], []byte(damaged), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, blob := open(t, c); got != "one" || !blob.Downloaded() {
			t.Errorf("%q: got %q", damaged, got)
		}
	}
}

func TestUnwritableCacheDoesNotFailAMount(t *testing.T) {
	c, _ := serve(t, (&origin{bundle: "one"}).serve)
	t.Setenv("XDG_CACHE_HOME", os.DevNull)
	if got, _ := open(t, c); got != "one" {
		t.Errorf("got %q", got)
	}
}

func TestInterruptIsNotMistakenForAnOutage(t *testing.T) {
	c, _ := serve(t, (&origin{bundle: "one"}).serve)
	open(t, c)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := c.Open(ctx, ref); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestBundleOfUnknownLengthArrivesWholeWithProgress(t *testing.T) {
	want := strings.Repeat("0123456789", 300_000)
	c, _ := serve(t, (&origin{bundle: want, noETag: true}).serve)
	var done, total int64
	c.Progress = func(d, t int64) { done, total = d, t }
	if got, _ := open(t, c); got != want || done != int64(len(want)) || total != -1 {
		t.Errorf("got %d bytes, with progress %d of %d", len(got), done, total)
	}
}
