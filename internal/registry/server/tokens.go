package server

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/registry/server/bucket"
)

const (
	secretPrefix = "envo_"
	secretBytes  = 32
	idLength     = 12 // hex digits of the hash
	tokensPrefix = "tokens/"
	// trustFor is how long a record is believed without reading it again, and
	// so how long a revocation takes to reach every replica.
	trustFor = 2 * time.Second
)

// The reasons for which check refuses a secret.
var (
	errUnknownToken = errors.New("the token is unknown or was revoked")
	errExpiredToken = errors.New("the token has expired")
)

// Tokens mints, checks and revokes a registry's bearer tokens.
//
// A token is 256 random bits, so one round of SHA-256 is enough to make the
// stored form useless to a thief. That hash is the name of the token's record.
type Tokens struct {
	bucket *bucket.Bucket
	recent sync.Map // of hash to reading; unknown secrets add nothing
}

type reading struct {
	token Token
	at    time.Time
}

// NewTokens returns the tokens in a bucket.
func NewTokens(b *bucket.Bucket) *Tokens { return &Tokens{bucket: b} }

func hashOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// Create fills in t's id and time, stores it, and returns its secret, which
// cannot be had again.
func (s *Tokens) Create(ctx context.Context, t *Token) (secret string, err error) {
	if err := t.Validate(); err != nil {
		return "", err
	}
	var random [secretBytes]byte
	rand.Read(random[:])
	secret = secretPrefix + hex.EncodeToString(random[:])
	hash := hashOf(secret)
	t.ID, t.CreatedAt = hash[:idLength], time.Now().UTC()
	if err := s.bucket.CreateJSON(ctx, tokensPrefix+hash, t); err != nil {
		return "", err
	}
	return secret, nil
}

// check returns the token of a secret. An expired one comes with errExpiredToken.
func (s *Tokens) check(ctx context.Context, secret string) (Token, error) {
	if len(secret) != len(secretPrefix)+2*secretBytes || !strings.HasPrefix(secret, secretPrefix) {
		return Token{}, errUnknownToken
	}
	t, err := s.lookUp(ctx, hashOf(secret))
	if err == nil && t.Expired() {
		err = errExpiredToken
	}
	return t, err
}

func (s *Tokens) lookUp(ctx context.Context, hash string) (Token, error) {
	if last, ok := s.recent.Load(hash); ok && time.Since(last.(reading).at) < trustFor {
		return last.(reading).token, nil
	}
	fresh := reading{at: time.Now()}
	err := s.bucket.ReadJSON(ctx, tokensPrefix+hash, &fresh.token)
	if errors.Is(err, fs.ErrNotExist) {
		s.recent.Delete(hash)
		// A refusal makes clients drop their caches, so a lost store must not
		// pass for one.
		if err := s.bucket.Check(ctx); err != nil {
			return Token{}, err
		}
		return Token{}, errUnknownToken
	}
	if err != nil {
		return Token{}, err
	}
	s.recent.Store(hash, fresh)
	return fresh.token, nil
}

// List returns the tokens that are not revoked, oldest first.
func (s *Tokens) List(ctx context.Context) ([]Token, error) {
	hashes, err := s.bucket.List(ctx, tokensPrefix)
	if err != nil {
		return nil, err
	}
	list := []Token{}
	for _, hash := range hashes {
		var t Token
		if err := s.bucket.ReadJSON(ctx, tokensPrefix+hash, &t); err == nil {
			list = append(list, t)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	slices.SortFunc(list, func(a, b Token) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return list, nil
}

// Revoke deletes the token with an id, and returns what it was.
func (s *Tokens) Revoke(ctx context.Context, id string) (t Token, err error) {
	hashes, err := s.bucket.List(ctx, tokensPrefix)
	if err != nil {
		return Token{}, err
	}
	i := slices.IndexFunc(hashes, func(hash string) bool { return len(id) == idLength && strings.HasPrefix(hash, id) })
	if i < 0 {
		// The argument is left out, since it may be the secret by mistake.
		return Token{}, message.WithHint(errors.New("no token has that id"), "`envofs-registry token list` shows the ids")
	}
	if err := s.bucket.ReadJSON(ctx, tokensPrefix+hashes[i], &t); err != nil {
		return Token{}, err
	}
	return t, s.bucket.Delete(ctx, tokensPrefix+hashes[i])
}
