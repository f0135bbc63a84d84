// Package packs keeps the numbered versions of each ref in a bucket.
//
// A push streams its bundle to a random name, and then claims the next number
// by creating a small record that points there:
//
//	packs/<project>/<environment>/blobs/<random>
//	packs/<project>/<environment>/versions/<number>
//
// Of the pushes that race for a number, one creates the record and the others
// try the next. So there is no lock between replicas, and nothing to repair
// after a crash. Numbers have no gaps, so a replica that knows version N learns
// whether it is the latest by asking for N+1.
package packs

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/envofs/envofs/internal/registry/server/bucket"
	"github.com/envofs/envofs/pack"
)

// ErrNone means that nothing has been pushed to a ref.
var ErrNone = errors.New("nothing has been pushed")

// claimTimeout bounds a push's wait for a number.
const claimTimeout = time.Minute

// A Version is one push.
type Version struct {
	Number   int       `json:"-"`
	Blob     string    `json:"blob"`
	Size     int64     `json:"size"`
	PushedAt time.Time `json:"pushedAt"`
	PushedBy string    `json:"pushedBy"` // a token's id
}

// A Head is the end of a ref's versions.
type Head struct {
	// Version is the latest one whose record is intact, or zero.
	Version
	// Highest is the highest number in use. If it is above the Version's, the
	// records in between are damaged.
	Highest int
}

// Damaged reports whether the record of the newest push cannot be read.
func (h Head) Damaged() bool { return h.Highest > h.Number }

// A Store is one replica's view of the packs.
type Store struct {
	bucket *bucket.Bucket

	mu   sync.Mutex
	seen map[pack.Ref]Version // the highest so far, which may be behind
	// turns keeps this replica's pushes to one ref from racing each other.
	turns sync.Map // of pack.Ref to *sync.Mutex
}

// New returns the packs in a bucket.
func New(b *bucket.Bucket) *Store { return &Store{bucket: b, seen: map[pack.Ref]Version{}} }

// escaper breaks up "../" and "__0x", which gocloud would rewrite in a key.
// No ref holds a "~".
var escaper = strings.NewReplacer("..", ".~", "__0x", "_~0x")

func prefix(ref pack.Ref) string             { return "packs/" + escaper.Replace(ref.String()) }
func blobKey(ref pack.Ref, v Version) string { return prefix(ref) + "/blobs/" + v.Blob }
func versionsKey(ref pack.Ref) string        { return prefix(ref) + "/versions/" }
func versionKey(ref pack.Ref, n int) string  { return versionsKey(ref) + strconv.Itoa(n) }

// Latest returns the newest version that any replica has stored.
func (s *Store) Latest(ctx context.Context, ref pack.Ref) (Head, error) {
	s.mu.Lock()
	head := Head{s.seen[ref], s.seen[ref].Number}
	s.mu.Unlock()
	first := head.Highest + 1
	if head.Highest == 0 {
		names, err := s.bucket.List(ctx, versionsKey(ref))
		if err != nil {
			return Head{}, err
		}
		for _, name := range names {
			n, _ := strconv.Atoi(name)
			first = max(first, n)
		}
	}
	for n := first; ; n++ {
		v, err := s.read(ctx, ref, n)
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err == nil {
			head.Version = v
		} else if !errors.Is(err, bucket.ErrDamaged) {
			return Head{}, err
		}
		head.Highest = n
	}
	if head.Highest == 0 {
		return Head{}, cmp.Or(s.bucket.Check(ctx), ErrNone) // a lost store is not an empty one
	}
	for n := first - 1; n > 0 && head.Number == 0; n-- {
		v, err := s.read(ctx, ref, n)
		if err == nil {
			head.Version = v
		} else if !errors.Is(err, bucket.ErrDamaged) && !errors.Is(err, fs.ErrNotExist) {
			return Head{}, err
		}
	}
	s.remember(ref, head.Version)
	return head, nil
}

func (s *Store) read(ctx context.Context, ref pack.Ref, n int) (Version, error) {
	v := Version{Number: n}
	err := s.bucket.ReadJSON(ctx, versionKey(ref, n), &v)
	if err == nil && v.Blob == "" {
		err = fmt.Errorf("%s is %w: it names no bundle", versionKey(ref, n), bucket.ErrDamaged)
	}
	return v, err
}

func (s *Store) remember(ref pack.Ref, v Version) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v.Number > s.seen[ref].Number {
		s.seen[ref] = v
	}
}

// Open streams a version's bundle.
func (s *Store) Open(ctx context.Context, ref pack.Ref, v Version) (io.ReadCloser, error) {
	return s.bucket.Read(ctx, blobKey(ref, v))
}

// A Condition returns why a push may not follow the latest intact version, or nil.
// The Version is zero if there is none.
type Condition func(latest Version) error

// Push stores a bundle as the next version, and returns once it is durable.
func (s *Store) Push(ctx context.Context, ref pack.Ref, bundle io.Reader, by string, may Condition) (Version, error) {
	if _, err := s.nextNumber(ctx, ref, may); err != nil { // spares the upload
		return Version{}, err
	}
	v := Version{Blob: strings.ToLower(rand.Text()), PushedBy: by}
	counted := &counter{Reader: bundle}
	err := s.bucket.Create(ctx, blobKey(ref, v), counted)
	if counted.err != nil {
		// An uploader may take io.ErrUnexpectedEOF for the end, and store a part.
		_ = s.bucket.Delete(context.WithoutCancel(ctx), blobKey(ref, v))
		return Version{}, counted.err
	} else if err != nil {
		return Version{}, err
	}
	v.Size, v.PushedAt = counted.size, time.Now().UTC()
	claimed, err := s.claim(ctx, ref, v, may)
	// After any other failure the blob stays: its record may have been written.
	if errors.As(err, new(unmetCondition)) {
		_ = s.bucket.Delete(context.WithoutCancel(ctx), blobKey(ref, v))
	}
	return claimed, err
}

func (s *Store) nextNumber(ctx context.Context, ref pack.Ref, may Condition) (int, error) {
	latest, err := s.Latest(ctx, ref)
	if err != nil && !errors.Is(err, ErrNone) {
		return 0, err
	}
	if err := may(latest.Version); err != nil {
		return 0, unmetCondition{err}
	}
	return latest.Highest + 1, nil
}

type unmetCondition struct{ error }

func (u unmetCondition) Unwrap() error { return u.error }

func (s *Store) claim(ctx context.Context, ref pack.Ref, v Version, may Condition) (_ Version, err error) {
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	turn, _ := s.turns.LoadOrStore(ref, new(sync.Mutex))
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()

	for ctx.Err() == nil {
		if v.Number, err = s.nextNumber(ctx, ref, may); err != nil {
			return Version{}, err
		}
		err = s.bucket.CreateJSON(ctx, versionKey(ref, v.Number), v)
		if errors.Is(err, fs.ErrExist) {
			// An S3 client that repeats a request loses to its own first try.
			winner, err := s.read(ctx, ref, v.Number)
			if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, bucket.ErrDamaged) {
				return Version{}, err
			}
			if winner.Blob != v.Blob {
				continue
			}
		} else if err != nil {
			return Version{}, err
		}
		s.remember(ref, v)
		return v, nil
	}
	return Version{}, fmt.Errorf("no version number was free in time: %w", ctx.Err())
}

type counter struct {
	io.Reader
	size int64
	err  error // other than io.EOF
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.size += int64(n)
	if err != nil && !errors.Is(err, io.EOF) {
		c.err = err
	}
	return n, err
}
