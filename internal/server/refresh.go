package server

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/keys"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
)

// A follower keeps a mount at its source's newest version.
type follower struct {
	display display

	mu       sync.Mutex // guards the four below, and is held for a whole refresh
	loader   *source.Loader
	retired  []*crypto.Key // a renewal may still be using one
	unlinked bool          // the last link failed
	closed   bool

	// latest is read without the lock. A refresh holds that while it waits for the
	// kernel, which may be waiting for a read of the doctor's report or the status.
	latest atomic.Pointer[state]
}

// A display is where a follower's state goes.
type display interface {
	// adopt serves a new pack, or the same one with a new key.
	adopt(*pack.Pack, *crypto.Key)
	// link makes the workdir's links match what is served.
	link() error
}

// A state is what a follower has at one time. It is never changed.
type state struct {
	pack     *pack.Pack
	key      *crypto.Key
	keyFiles []string
	loadedAt time.Time
	spec     source.Spec
	source   source.State
	loadErr  error

	lastRefresh         *mount.RefreshLog
	refreshes, failures int
}

func (s *state) takeFrom(l *source.Loader) {
	s.pack, s.spec, s.source = l.Pack, l.Spec, l.State()
	s.key = l.Key
	s.keyFiles = keys.PlaintextCopies(l.Key)
}

// follow starts from the pack that loader has loaded.
func follow(loader *source.Loader, d display) *follower {
	f := &follower{display: d, loader: loader}
	first := &state{loadedAt: time.Now()}
	first.takeFrom(loader)
	f.latest.Store(first)
	return f
}

func (f *follower) state() *state { return f.latest.Load() }

// refresh moves to the newest version, and repairs the links. If the source
// cannot be read, the version that is shown stays.
func (f *follower) refresh(ctx context.Context) error {
	return f.update(ctx, (*source.Loader).Load, true)
}

// poll is refresh for a timer. While nothing changes, it does not bring back
// links that the user has removed, as `git stash -a` does.
func (f *follower) poll(ctx context.Context) error {
	return f.update(ctx, (*source.Loader).Poll, false)
}

func (f *follower) update(ctx context.Context, load func(*source.Loader, context.Context) (bool, error), relink bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	_, err := load(f.loader, ctx)
	return f.conclude(err, relink)
}

// reopen reads another source, or with another token or key, which it keeps if they work.
// Otherwise nothing changes. key is nil to keep the present one, and is the
// follower's from here on.
func (f *follower) reopen(ctx context.Context, spec source.Spec, key *crypto.Key) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	next := f.loader.With(spec, cmp.Or(key, f.loader.Key))
	err := ctx.Err()
	if err == nil {
		_, err = next.Load(ctx)
	}
	if err != nil {
		key.Close()
		return err
	}
	if key != nil {
		f.retired = append(f.retired, f.loader.Key)
	}
	f.loader = next
	_ = f.conclude(nil, true) // the doctor names a link that failed
	return nil
}

// conclude shows what the loader has now, and records how the refresh went.
func (f *follower) conclude(loadErr error, relink bool) error {
	before := f.state()
	next := *before
	next.takeFrom(f.loader)
	next.loadErr = loadErr
	changed := next.pack != before.pack
	if changed {
		next.loadedAt = time.Now()
	}
	f.latest.Store(new(next))
	if changed || next.key != before.key {
		f.display.adopt(next.pack, next.key)
	}

	err := loadErr
	if changed || relink || f.unlinked {
		linkErr := f.display.link()
		f.unlinked = linkErr != nil
		if err == nil && linkErr != nil {
			err = fmt.Errorf("the workdir's links are not all in place: %w", linkErr)
		}
	}
	next.lastRefresh = &mount.RefreshLog{At: time.Now().UTC(), Changed: changed}
	next.refreshes++
	if err != nil {
		next.lastRefresh.Error, next.lastRefresh.Hint = err.Error(), message.HintOf(err)
		next.failures++
	}
	f.latest.Store(&next)
	return err
}

// close waits for a refresh in progress, and wipes the keys. The context of any
// later call must have ended.
func (f *follower) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	f.loader.Key.Close()
	for _, key := range f.retired {
		key.Close()
	}
}

// hasKey reports whether key is the one in use.
func (f *follower) hasKey(key *crypto.Key) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.closed && f.loader.Key.Equal(key)
}
