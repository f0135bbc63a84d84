package source

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/members"
)

// A Loader follows one source, and only ever moves forward. It is not safe for
// concurrent use.
type Loader struct {
	Spec     Spec
	Key      *crypto.Key
	Progress Progress // may be nil
	// NoSkills leaves the files of sealed skills unopened. Otherwise they are held
	// open, so that deleting the store does not disturb Pack.
	NoSkills bool

	// Pack is the latest version that was accepted, with this machine's own variables.
	Pack *pack.Pack
	// Stale is set while Pack comes from the cache of an unreachable registry.
	Stale *registry.Stale
	// FirstSight is set if nothing vouched for the first members that were accepted.
	FirstSight bool

	// passed is Pack's version, with every version accepted before it as an ancestor.
	passed pack.Version
	// lists are the latest among the members of those versions.
	lists members.Known
	// tag is the bundle that a registry gave last, and refusal is why it was refused.
	tag     registry.Tag
	refusal error
	stamp   uint64 // of a local source, when it last gave Pack
}

// With returns a loader that goes on from l with other credentials, or that starts
// afresh with another source. Its next Load reads and authenticates the source in
// full. l does not change.
func (l *Loader) With(spec Spec, key *crypto.Key) *Loader {
	if !spec.Is(l.Spec.String()) {
		return &Loader{Spec: spec, Key: key, NoSkills: l.NoSkills}
	}
	next := &Loader{Spec: spec, Key: key, NoSkills: l.NoSkills, Pack: l.Pack, Stale: l.Stale}
	next.lists, next.FirstSight = l.lists, l.FirstSight
	// A history that starts again under an unrelated key cannot name the versions before it.
	if len(l.lists) > 0 || slices.ContainsFunc(key.Keys(), l.Key.Equal) {
		next.passed = l.passed
	}
	return next
}

// Load reads the source's newest version and reports whether it differs from
// Pack. On an error Pack stays as it was.
func (l *Loader) Load(ctx context.Context) (changed bool, err error) {
	if l.Spec.Kind == bundleFileKind { // it is one file, and all of it is in memory
		return l.Poll(ctx)
	}
	return l.read(ctx)
}

// Poll is Load for a timer. It skips a local source that gave Pack and whose
// files are untouched since.
func (l *Loader) Poll(ctx context.Context) (changed bool, err error) {
	stamp := l.Spec.stamp()
	if stamp != 0 && stamp == l.stamp {
		return l.overlayAgain()
	}
	changed, err = l.read(ctx)
	if err == nil {
		l.stamp = stamp
	}
	return changed, err
}

func (l *Loader) read(ctx context.Context) (changed bool, err error) {
	r := request{progress: l.Progress, have: l.tag, remembered: l.lists}
	r.wasShared = l.passed.ID != (pack.ID{}) && l.Pack.Members == nil
	if l.Pack != nil {
		r.purpose = toRefresh
	}
	l.stamp = 0
	offer, err := l.Spec.read(ctx, l.Key, r)
	if errors.Is(err, registry.ErrNotModified) {
		if l.refusal != nil {
			return false, l.refusal
		}
		l.Stale = nil
		return l.overlayAgain()
	}
	if err == nil {
		err = l.vet(offer)
	}
	// A refused bundle is remembered too, so that a watch does not fetch it again.
	if offer.Tag != (registry.Tag{}) {
		l.tag, l.refusal = offer.Tag, err
	}
	if err != nil {
		return false, err
	}
	next, err := l.Spec.overlay(offer.Pack, l.Key)
	if err != nil {
		l.tag = registry.Tag{} // the bundle is needed again, once that is put right
		return false, err
	}
	if l.Pack != nil && offer.ousts(signerOf(l.Pack)) {
		l.passed = next.Version
	}
	if len(offer.lists) > 0 {
		l.lists = offer.lists
	}
	l.Stale, l.FirstSight = offer.Stale, l.FirstSight || offer.FirstSight
	return l.accept(next), nil
}

// overlayAgain follows this machine's own variables while the source stays as it is.
func (l *Loader) overlayAgain() (changed bool, err error) {
	next, err := l.Spec.overlay(l.Pack, l.Key)
	if err != nil || next.Same(l.Pack) {
		return false, err
	}
	l.Pack = next
	return true, nil
}

// vet refuses an offer of another environment, or one that would go back.
func (l *Loader) vet(offer *Offer) error {
	var err error
	if l.Pack != nil && l.Spec.describe().ref.IsZero() {
		err = expectRef(offer.Pack, l.Pack.Manifest.Ref())
	}
	if l.passed.ID != (pack.ID{}) && err == nil && !offer.ousts(signerOf(l.Pack)) {
		err = refuseGoingBack(offer.Pack.Version, l.passed, "the mounted v%d")
		err = message.WithHint(err, "`envofs rollback` makes old content a new version; to mount this very one, run `envofs down` first")
	}
	if err == nil {
		err = offer.Behind
	}
	if err != nil {
		return fmt.Errorf("cannot open %v: %w", l.Spec, err)
	}
	return nil
}

func (l *Loader) accept(next *pack.Pack) (changed bool) {
	isDamaged := func(t *pack.Tree) bool { return t.Damage() != nil }
	if l.Pack == nil {
		l.passed = next.Version
	} else if next.Same(l.Pack) && !slices.ContainsFunc(l.Pack.Skills(), isDamaged) {
		return false
	}
	if !l.NoSkills {
		next.HoldSkills(l.Pack)
	}
	l.Pack = next
	l.passed = next.Version.After(l.passed)
	return true
}

// stamp sums the names, inodes, sizes and times of a local source's files. It is zero
// if they cannot be trusted to show the next change.
func (s Spec) stamp() uint64 {
	const clockGrain = 2 * time.Second
	locate := s.describe().locate
	if locate == nil {
		return 0
	}
	path, err := locate()
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return 0
	}
	var sum maphash.Hash
	sum.SetSeed(stampSeed)
	err = filepath.WalkDir(path, func(path string, _ fs.DirEntry, err error) error {
		var info unix.Stat_t
		if err != nil || unix.Lstat(path, &info) != nil || time.Since(time.Unix(info.Mtim.Unix())).Abs() < clockGrain {
			return errors.New("unsettled")
		}
		fmt.Fprintln(&sum, path, info.Dev, info.Ino, info.Size, info.Mode, info.Mtim, info.Ctim) // `cp -p` cannot set the last
		return nil
	})
	if err != nil {
		return 0
	}
	return sum.Sum64()
}

var stampSeed = maphash.MakeSeed()

// A State is what a Loader knows besides the pack.
type State struct {
	Stale        *registry.Stale
	NewerInStore int
	// Plaintext lists the versions whose skills lie unsealed in the local store.
	Plaintext []string
	Standing  Standing
}

// State returns the state after the latest Load.
func (l *Loader) State() State {
	return State{l.Stale, l.NewerInStore(), LocalStore().Plaintext(), l.standing()}
}

// NewerInStore returns the number of the local store's newest version, if that
// has changes that Pack lacks. Otherwise it returns 0.
func (l *Loader) NewerInStore() int {
	dir, _ := pack.NewestVersion(LocalStore().Dir(l.Spec.refOf(l.Pack.Manifest)))
	if l.Spec.InLocalStore() || dir == "" {
		return 0
	}
	newest, err := pack.PeekVersion(dir)
	if err != nil || l.Pack.Version.Includes(newest) {
		return 0
	}
	if pack.IsSealed(dir) { // its ancestors need the key
		p, err := pack.OpenDir(dir, &keyring{key: l.Key, remembered: l.lists})
		if err != nil {
			return 0
		}
		newest = p.Version
	}
	order, _ := pack.Compare(newest, l.Pack.Version)
	isEarlierStranger := !newest.Related(l.Pack.Version) && !newest.Created().After(l.Pack.Version.Created())
	if order == pack.Ancestor || isEarlierStranger {
		return 0
	}
	return newest.Number
}
