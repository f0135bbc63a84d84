// Package bucket is the registry's storage: objects that are written once,
// durably, in a directory or an S3-compatible bucket. Creating an object that
// exists fails, across processes too, and that is all that replicas need to
// agree with each other.
//
// Errors match fs.ErrExist and fs.ErrNotExist where those apply.
package bucket

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"strings"
	"time"

	"gocloud.dev/blob"
	_ "gocloud.dev/blob/s3blob" // registers s3://
	"gocloud.dev/gcerrors"

	"github.com/envofs/envofs/internal/message"
)

const (
	// markerKey tells a store from a wrong path or a volume that is not mounted.
	markerKey = "envofs-registry.json"
	// recordTimeout bounds an operation on a small object.
	recordTimeout = 10 * time.Second
)

// ErrDamaged is returned for a small object that is not JSON.
var ErrDamaged = errors.New("damaged")

type marker struct {
	Layout int `json:"layout"`
}

var thisLayout = marker{Layout: 1}

// A Bucket is an open store.
type Bucket struct {
	blobs *blob.Bucket
	dir   directory // "" for S3
}

// Open opens an existing store: a path, a file:// URL or an s3:// URL.
func Open(ctx context.Context, location string) (*Bucket, error) {
	return open(ctx, location, false)
}

// Init opens a store, and sets it up if it is new.
func Init(ctx context.Context, location string) (*Bucket, error) {
	return open(ctx, location, true)
}

func open(ctx context.Context, location string, create bool) (*Bucket, error) {
	where := &url.URL{Scheme: "file", Path: location}
	var err error
	if strings.Contains(location, "://") {
		where, err = url.Parse(location)
	}
	b := new(Bucket)
	switch {
	case err != nil || where.User != nil:
		// The location is left out, since it may hold a password.
		return nil, message.WithHint(errors.New("the store's URL is malformed or holds credentials"),
			"S3 credentials go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	case where.Scheme == "s3":
		// By default the SDK writes a line into our log at each read from a
		// server that gives no checksums.
		query := where.Query()
		query.Set("response_checksum_validation", "when_required")
		where.RawQuery = query.Encode()
		b.blobs, err = blob.OpenBucket(ctx, where.String())
	case where.Scheme == "file" && where.Host == "" && where.Path != "":
		b.dir = directory(where.Path)
		b.blobs, err = b.dir.open(create)
	default:
		err = errors.New("it is neither a directory, file:///PATH nor s3://BUCKET")
	}
	if err == nil && create {
		err = b.mark(ctx)
	}
	if err == nil {
		err = b.Check(ctx)
	}
	if err != nil {
		b.Close()
		return nil, fmt.Errorf("cannot open the store %s: %w", location, err)
	}
	return b, nil
}

// mark writes the marker, and proves that the store will not overwrite it.
// Some S3 servers ignore If-None-Match, and would lose pushes.
func (b *Bucket) mark(ctx context.Context) error {
	for range 2 {
		err := b.CreateJSON(ctx, markerKey, thisLayout)
		if errors.Is(err, fs.ErrExist) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return message.WithHint(errors.New("it overwrites an object in spite of If-None-Match"),
		"use a directory, or an S3 server that has conditional writes")
}

// Check reports whether the store is there and answers.
func (b *Bucket) Check(ctx context.Context) error {
	var found marker
	switch err := b.ReadJSON(ctx, markerKey, &found); {
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("it is not a registry's store: " + markerKey + " is missing")
	case err != nil:
		return err
	case found != thisLayout:
		return fmt.Errorf("it has layout %d, and this envofs-registry knows layout %d", found.Layout, thisLayout.Layout)
	}
	return nil
}

// Close releases the store.
func (b *Bucket) Close() {
	if b.blobs != nil {
		_ = b.blobs.Close() // every write has finished by itself
	}
}

// Create streams a new object, and returns once it is durable.
func (b *Bucket) Create(ctx context.Context, key string, content io.Reader) error {
	if b.dir != "" {
		return b.dir.create(key, content)
	}
	return translate(b.blobs.Upload(ctx, key, content, &blob.WriterOptions{
		ContentType:    "application/octet-stream",
		IfNotExist:     true,
		MaxConcurrency: 2, // each part in flight is held in memory
	}))
}

// CreateJSON creates a small object.
func (b *Bucket) CreateJSON(ctx context.Context, key string, record any) error {
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	return b.Create(ctx, key, bytes.NewReader(append(text, '\n')))
}

// Read streams an object.
func (b *Bucket) Read(ctx context.Context, key string) (io.ReadCloser, error) {
	if b.dir != "" {
		return os.Open(b.dir.path(key)) // net/http sends a bare file without copying it
	}
	reader, err := b.blobs.NewReader(ctx, key, nil)
	return reader, translate(err)
}

// ReadJSON reads a small object.
func (b *Bucket) ReadJSON(ctx context.Context, key string, record any) error {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	text, err := b.blobs.ReadAll(ctx, key)
	if err != nil {
		return translate(err)
	}
	if err := json.Unmarshal(text, record); err != nil {
		return fmt.Errorf("%s is %w: %w", key, ErrDamaged, err)
	}
	return nil
}

// List returns what follows the prefix in each key that starts with it.
func (b *Bucket) List(ctx context.Context, prefix string) ([]string, error) {
	var names []string
	objects := b.blobs.List(&blob.ListOptions{Prefix: prefix})
	for {
		pageCtx, cancel := context.WithTimeout(ctx, recordTimeout)
		object, err := objects.Next(pageCtx)
		cancel()
		if errors.Is(err, io.EOF) {
			return names, nil
		}
		if err != nil {
			return nil, err
		}
		names = append(names, strings.TrimPrefix(object.Key, prefix))
	}
}

// Delete removes an object, durably.
func (b *Bucket) Delete(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	if err := b.blobs.Delete(ctx, key); err != nil || b.dir == "" {
		return translate(err)
	}
	return b.dir.syncParents(key)
}

func translate(err error) error {
	// S3 answers 409 while another conditional write of the key is under way.
	var s3 interface{ ErrorCode() string }
	conflict := errors.As(err, &s3) && s3.ErrorCode() == "ConditionalRequestConflict"
	switch code := gcerrors.Code(err); {
	case code == gcerrors.FailedPrecondition || conflict:
		return fmt.Errorf("%w: %w", fs.ErrExist, err)
	case code == gcerrors.NotFound:
		return fmt.Errorf("%w: %w", fs.ErrNotExist, err)
	}
	return err
}
