package server

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/internal/testenv"
	"github.com/envofs/envofs/pack"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

// A bench is a follower of a pack directory, with a display that takes notes.
type bench struct {
	*follower
	t       *testing.T
	path    string
	events  []string
	linkErr error
}

func (b *bench) adopt(p *pack.Pack, _ *crypto.Key) {
	if b.state().pack != p {
		b.t.Error("the tree would be built from the old state")
	}
	b.events = append(b.events, p.Manifest.String())
}

func (b *bench) link() error {
	b.events = append(b.events, "link")
	return b.linkErr
}

func newBench(t *testing.T, key *crypto.Key) *bench {
	b := &bench{t: t, path: filepath.Join(testenv.Home(t), "pack")}
	b.publish(1, key)
	spec, err := source.Resolve(b.path, source.Options{})
	must(t, err)
	loader := &source.Loader{Spec: spec, Key: key}
	_, err = loader.Load(t.Context())
	must(t, err)
	b.follower = follow(loader, b)
	t.Cleanup(b.close)
	return b
}

// publish writes a pack without a history, as envo does, so that its number orders it.
func (b *bench) publish(version int, key *crypto.Key) {
	p, err := pack.Draft{Manifest: pack.Manifest{Project: "acme", Environment: "dev", PackVersion: version}}.Build(key)
	must(b.t, err)
	must(b.t, os.RemoveAll(b.path), p.WriteDir(b.path), os.Remove(filepath.Join(b.path, "version.enc")))
}

// want checks what the display was told since the last call.
func (b *bench) want(events ...string) {
	b.t.Helper()
	if !slices.Equal(b.events, events) {
		b.t.Errorf("the display got %q, want %q", b.events, events)
	}
	b.events = nil
}

func TestRefreshShowsANewVersionAndThenLinksIt(t *testing.T) {
	key := crypto.NewKey()
	b := newBench(t, key)
	b.publish(2, key)
	must(t, b.refresh(t.Context()))
	b.want("acme/dev v2", "link")
	if now := b.state(); !now.lastRefresh.Changed || now.refreshes != 1 {
		t.Errorf("got %+v", now.lastRefresh)
	}
}

func TestOnlyARefreshThatWasAskedForRepairsLinks(t *testing.T) {
	b := newBench(t, crypto.NewKey())
	must(t, b.poll(t.Context()))
	b.want()
	must(t, b.refresh(t.Context()))
	b.want("link")
}

func TestSourceThatCannotBeReadLeavesTheVersionAndIsRecorded(t *testing.T) {
	b := newBench(t, crypto.NewKey())
	must(t, os.WriteFile(filepath.Join(b.path, "secrets.enc"), []byte("rubbish"), 0o600))
	err := b.poll(t.Context())
	b.want()
	if now := b.state(); err == nil || now.loadErr == nil || now.lastRefresh.Error != err.Error() || now.failures != 1 || now.pack.Manifest.PackVersion != 1 {
		t.Errorf("got %v, and %+v", err, now.lastRefresh)
	}
}

func TestLinkThatFailsIsTriedAgainByTheTimer(t *testing.T) {
	key := crypto.NewKey()
	b := newBench(t, key)
	b.publish(2, key)
	b.linkErr = errors.New("no room")
	if err := b.poll(t.Context()); !errors.Is(err, b.linkErr) || !strings.Contains(b.state().lastRefresh.Error, "no room") || b.state().loadErr != nil {
		t.Errorf("got %v", err)
	}
	b.want("acme/dev v2", "link")
	b.linkErr = nil
	must(t, b.poll(t.Context()), b.poll(t.Context()))
	b.want("link")
}

func TestNewKeyIsKeptOnlyIfItOpensTheSource(t *testing.T) {
	b := newBench(t, crypto.NewKey())
	if b.reopen(t.Context(), b.state().spec, crypto.NewKey()) == nil {
		t.Error("a wrong key was taken")
	}
	b.want()
	must(t, b.poll(t.Context()))

	next := crypto.NewKey()
	b.publish(2, next)
	must(t, b.reopen(t.Context(), b.state().spec, next))
	b.publish(3, next)
	must(t, b.poll(t.Context()))
	b.want("acme/dev v2", "link", "acme/dev v3", "link")
}

func TestNothingIsShownOnceTheServerStops(t *testing.T) {
	key := crypto.NewKey()
	b := newBench(t, key)
	b.publish(2, key)
	ctx, stop := context.WithCancel(t.Context())
	stop()
	if b.refresh(ctx) == nil || b.poll(ctx) == nil || b.reopen(ctx, b.state().spec, nil) == nil {
		t.Error("a refresh succeeded")
	}
	b.want()
}

func TestRefreshNeverGoesBack(t *testing.T) {
	key := crypto.NewKey()
	b := newBench(t, key)
	first := b.state().pack
	b.publish(2, key)
	must(t, b.poll(t.Context()))
	b.want("acme/dev v2", "link")
	must(t, os.RemoveAll(b.path), first.WriteDir(b.path))
	if err := b.refresh(t.Context()); err == nil || !strings.Contains(b.state().lastRefresh.Hint, "envofs rollback") {
		t.Errorf("got %v, and %+v", err, b.state().lastRefresh)
	}
	b.want("link")
}

func TestWrongKeyFailsAJoinOnlyIfTheUserNamedIt(t *testing.T) {
	key := crypto.NewKey()
	b := newBench(t, key)
	s := &Server{pack: b.follower, life: t.Context()}
	b.publish(2, key)
	if err := s.takeCredentials(Request{KeyRequired: true}, crypto.NewKey()); !errors.Is(err, crypto.ErrMismatch) {
		t.Errorf("got %v", err)
	}
	if s.takeCredentials(Request{KeyRequired: true}, nil) == nil {
		t.Error("a request without its key was taken")
	}
	b.want()
	must(t, s.takeCredentials(Request{}, crypto.NewKey()))
	b.want("acme/dev v2", "link")
}
