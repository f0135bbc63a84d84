package server

import (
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

var errNothingPushed = errors.New("nothing has been pushed")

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

func (v Version) isIntact() bool { return v.Blob != "" }

// A head is the end of a ref's versions.
type head struct {
	// Version is the latest one whose record is intact, or zero.
	Version
	// Highest is the highest number in use. If it is above the Version's, the
	// records in between are damaged.
	Highest int
}

// damaged reports whether the record of the newest push cannot be read.
func (h head) damaged() bool { return h.Highest > h.Number }

// Packs keeps the numbered versions of each ref in a bucket.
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
type Packs struct {
	bucket *bucket.Bucket

	mu   sync.Mutex
	seen map[pack.Ref]Version // the highest so far, which may be behind
	// turns keeps this replica's pushes to one ref from racing each other.
	turns sync.Map // of pack.Ref to *sync.Mutex
}

// NewPacks returns the packs in a bucket.
func NewPacks(b *bucket.Bucket) *Packs { return &Packs{bucket: b, seen: map[pack.Ref]Version{}} }

// escaper breaks up "../" and "__0x", which gocloud would rewrite in a key.
// No ref holds a "~".
var escaper = strings.NewReplacer("..", ".~", "__0x", "_~0x")

func prefix(ref pack.Ref) string             { return "packs/" + escaper.Replace(ref.String()) }
func blobKey(ref pack.Ref, v Version) string { return prefix(ref) + "/blobs/" + v.Blob }
func versionsKey(ref pack.Ref) string        { return prefix(ref) + "/versions/" }
func versionKey(ref pack.Ref, n int) string  { return versionsKey(ref) + strconv.Itoa(n) }

// latest returns the newest version that any replica has stored.
func (s *Packs) latest(ctx context.Context, ref pack.Ref) (head, error) {
	s.mu.Lock()
	h := head{s.seen[ref], s.seen[ref].Number}
	s.mu.Unlock()
	first := h.Highest + 1
	if h.Highest == 0 {
		names, err := s.bucket.List(ctx, versionsKey(ref))
		if err != nil {
			return head{}, err
		}
		for _, name := range names {
			n, _ := strconv.Atoi(name)
			first = max(first, n)
		}
	}
	for n := first; ; n++ {
		v, err := s.read(ctx, ref, n)
		if err != nil {
			return head{}, err
		}
		if v.Number == 0 {
			break
		}
		if v.isIntact() {
			h.Version = v
		}
		h.Highest = n
	}
	if h.Highest == 0 {
		if err := s.bucket.Check(ctx); err != nil { // a lost store is not an empty one
			return head{}, err
		}
		return head{}, errNothingPushed
	}
	for n := first - 1; n > 0 && h.Number == 0; n-- {
		v, err := s.read(ctx, ref, n)
		if err != nil {
			return head{}, err
		}
		if v.isIntact() {
			h.Version = v
		}
	}
	s.remember(ref, h.Version)
	return h, nil
}

// read returns the zero Version if there is no record n, and only its Number if
// that is damaged.
func (s *Packs) read(ctx context.Context, ref pack.Ref, n int) (Version, error) {
	v := Version{Number: n}
	err := s.bucket.ReadJSON(ctx, versionKey(ref, n), &v)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Version{}, nil
	case errors.Is(err, bucket.ErrDamaged):
		return Version{Number: n}, nil
	}
	return v, err
}

func (s *Packs) remember(ref pack.Ref, v Version) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v.Number > s.seen[ref].Number {
		s.seen[ref] = v
	}
}

// Open streams a version's bundle.
func (s *Packs) Open(ctx context.Context, ref pack.Ref, v Version) (io.ReadCloser, error) {
	return s.bucket.Read(ctx, blobKey(ref, v))
}

// push stores an upload as the next version, and returns once it is durable.
func (s *Packs) push(ctx context.Context, ref pack.Ref, u *upload) (Version, error) {
	if _, err := s.nextNumber(ctx, ref, u); err != nil { // spares the upload
		return Version{}, err
	}
	v := Version{Blob: strings.ToLower(rand.Text()), PushedBy: u.token.ID}
	err := s.bucket.Create(ctx, blobKey(ref, v), u)
	if u.failure != nil { // an uploader may take io.ErrUnexpectedEOF for the end, and store a part
		err = u.failure
	}
	if err == nil {
		v.Size, v.PushedAt = u.bytes, time.Now().UTC()
		v.Number, err = s.claim(ctx, ref, v, u)
	}
	// After a failure of the store the blob stays: its record may have been written.
	if errors.As(err, new(refusal)) {
		_ = s.bucket.Delete(context.WithoutCancel(ctx), blobKey(ref, v))
	}
	return v, err
}

// nextNumber fails with a refusal if u may not follow the latest intact version.
func (s *Packs) nextNumber(ctx context.Context, ref pack.Ref, u *upload) (int, error) {
	latest, err := s.latest(ctx, ref)
	if err != nil && !errors.Is(err, errNothingPushed) {
		return 0, err
	}
	return latest.Highest + 1, u.mayReplace(latest.Version)
}

// claim records v under the next free number, and returns that.
func (s *Packs) claim(ctx context.Context, ref pack.Ref, v Version, u *upload) (_ int, err error) {
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	turn, _ := s.turns.LoadOrStore(ref, new(sync.Mutex))
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()

	for ctx.Err() == nil {
		v.Number, err = s.nextNumber(ctx, ref, u)
		if err != nil {
			return 0, err
		}
		winner := v
		err = s.bucket.CreateJSON(ctx, versionKey(ref, v.Number), v)
		if errors.Is(err, fs.ErrExist) {
			// An S3 client that repeats a request loses to its own first try.
			winner, err = s.read(ctx, ref, v.Number)
		}
		if err != nil {
			return 0, err
		}
		if winner.Blob == v.Blob {
			s.remember(ref, v)
			return v.Number, nil
		}
	}
	return 0, fmt.Errorf("no version number was free in time: %w", ctx.Err())
}
