package author

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/members"
)

// A Push is one run of `envofs push`. The registry cannot see into a bundle, so
// the comparing and the merging are done here.
type Push struct {
	Source source.Spec
	Key    *crypto.Key
	// Ref is the name in the registry. If it is zero, the pack's own is used.
	Ref      pack.Ref
	Registry registry.Settings
	Progress source.Progress
	// Force publishes the source's content, whatever the registry's version has changed.
	Force bool
	// Prefer settles the clashes of a merge. The source's side is Ours.
	Prefer   pack.Side
	Disputed Rulings

	ours  *Base
	trust string // the source's, if it is pushed under its own name
	// opening is what each try has to say of the source.
	opening Notes
}

// An Outcome says what a Push had to do.
type Outcome string

// The outcomes.
const (
	Pushed   Outcome = "pushed"   // the source's version went up as it is
	Merged   Outcome = "merged"   // a new version has the changes of both
	Forced   Outcome = "forced"   // a new version has the source's content
	UpToDate Outcome = "upToDate" // the registry has the source's version, or one made from it
)

// A Receipt describes a push that the registry has acknowledged.
type Receipt struct {
	Registry string  `json:"registry"`
	Ref      string  `json:"ref"`
	Outcome  Outcome `json:"outcome"`
	// PackVersion is the registry's latest version now, and SourceVersion is the source's.
	PackVersion   int `json:"packVersion"`
	SourceVersion int `json:"sourceVersion"`
	// Version is the registry's own count of pushes. It and Bytes are 0 if nothing was sent.
	Version int   `json:"version"`
	Bytes   int64 `json:"bytes"`
	// Changes are the differences from the registry's previous version, where a
	// new version had to be made.
	Changes []pack.Difference `json:"changes,omitempty"`
	Notes   `json:"notes,omitempty"`
}

// Run brings the source's changes to the registry.
func (p *Push) Run(ctx context.Context) (*Receipt, error) {
	client, err := registry.New(p.Registry)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	client.Progress = p.Progress
	if err := p.openSource(ctx); err != nil {
		return nil, err
	}
	// When another push gets in between the comparison and the upload, both
	// are done again.
	return backoff.Retry(ctx, func() (*Receipt, error) {
		receipt, err := p.try(ctx, client)
		if !errors.Is(err, registry.ErrOvertaken) {
			err = backoff.Permanent(err)
		}
		return receipt, err
	}, backoff.WithMaxElapsedTime(time.Minute), backoff.WithBackOff(&backoff.ExponentialBackOff{
		InitialInterval: 100 * time.Millisecond, RandomizationFactor: 1, Multiplier: 2, MaxInterval: 2 * time.Second,
	}))
}

func (p *Push) openSource(ctx context.Context) error {
	offer, err := source.Open(ctx, p.Source, p.Key, nil)
	if errors.Is(err, pack.ErrBound) && !p.Ref.IsZero() {
		saved := p.Source // a bundle that was saved from a registry opens only under its ref
		saved.Ref = p.Ref
		offer, err = source.Open(ctx, saved, p.Key, nil)
	}
	if err != nil {
		return err
	}
	if p.Ref.IsZero() {
		p.Ref, err = pack.ParseRef(offer.Pack.Manifest.Ref().String())
		if err != nil {
			return message.WithHint(err, "give the pack a name for the registry with --ref")
		}
	}
	own := offer.Pack.Manifest.Ref()
	if offer.Pack.Members != nil && own != p.Ref {
		return message.WithHint(fmt.Errorf("%v is signed for its members, and cannot be published as %v", own, p.Ref),
			"copy it with `envofs pack %v --from %s`, and push that", p.Ref, message.ForShell(p.Source.Arg()))
	}
	if own == p.Ref {
		p.trust = p.Source.Trust
	}
	offer.Pack.Stow()
	p.ours = offeredBase(fromSource, offer, p.opening.note)
	if p.Source.InLocalStore() {
		p.ours.From, p.ours.own = FromStore, true
	}
	return nil
}

// target is where the push goes.
func (p *Push) target() source.Spec {
	spec := source.InRegistry(p.Ref, p.Registry)
	spec.Trust = p.trust
	return spec
}

func (p *Push) try(ctx context.Context, client *registry.Client) (*Receipt, error) {
	theirs, err := source.OpenToWrite(ctx, p.target(), p.Key, p.Progress)
	// --force gets past a bundle that is there and does not open, but not past a
	// registry that may only be busy.
	unreadable := err != nil && (theirs.Tag != registry.Tag{} || errors.Is(err, registry.ErrDamaged))
	switch {
	case errors.Is(err, members.ErrNotAMember) && !p.Force:
		return nil, err
	case unreadable && !p.Force && p.ours.pack.Members != nil:
		return nil, message.WithHint(fmt.Errorf("cannot see what the push would replace: %w", err),
			"a writer can replace it with --force, best the one who pushed last: changes that only the registry had are missing until their author pushes again")
	case unreadable && !p.Force:
		return nil, message.WithHint(fmt.Errorf("cannot see what the push would replace: %w", err),
			"use the key that its mounts use; to replace it unseen, as for a new key, push with --force")
	case err != nil && !unreadable:
		return nil, err
	}
	receipt := &Receipt{Registry: client.URL(), Ref: p.Ref.String(), SourceVersion: p.ours.PackVersion, Notes: slices.Clone(p.opening)}
	if theirs.SkippedDamage {
		receipt.Notes = append(receipt.Notes, skippedDamage)
	}
	r, untrusted, err := p.checkMembers(theirs, receipt)
	if err != nil {
		return nil, err
	}
	next, err := p.plan(theirs, r, untrusted, receipt)
	if err != nil {
		return nil, err
	}
	receipt.PackVersion = next.Manifest.PackVersion
	if receipt.Outcome == UpToDate {
		return receipt, nil
	}
	var bases []*Base
	if theirs.Pack != nil && next != p.ours.pack {
		receipt.Changes, bases = diffWithMembers(theirs.Pack, next), []*Base{newBase(FromRegistry, theirs.Pack)}
	}
	// Their bundle's memory is outside the heap, so the collector must be asked to
	// free it before ours is built.
	theirs.Pack = nil
	runtime.GC()
	if err := p.upload(ctx, client, next, theirs.Tag, unreadable, receipt); err != nil {
		return nil, err
	}
	p.target().Remember(next, p.Key)
	if ignored := p.ours.pack.Manifest.IgnoredPlainKeys; len(ignored) > 0 {
		receipt.Notes = append(receipt.Notes, ignoredMarks(ignored))
	}
	if next != p.ours.pack && p.Source.InLocalStore() && p.Source.Ref == p.Ref {
		p.keep(ctx, next, bases)
	}
	return receipt, nil
}

// checkMembers takes the registry's version out of theirs if the members do not
// vouch for it. It is then among untrusted, unless ours was made from it.
func (p *Push) checkMembers(theirs *source.Offer, receipt *Receipt) (r roster, untrusted []*Base, err error) {
	bases := []*Base{p.ours}
	if theirs.Pack != nil {
		bases = append(bases, offeredBase(FromRegistry, theirs, receipt.note))
	}
	r = roster{ref: p.Ref, key: p.Key, trust: p.trust, ruling: p.Disputed.Members}
	if err := r.gather(bases); err != nil {
		return r, nil, err
	}
	if p.ours.untrusted != nil {
		return r, nil, message.WithHint(fmt.Errorf("cannot push %v: %w", p.Source, p.ours.untrusted),
			"ask %s to make its changes with `envofs pack`", r.lists[0].AWriter())
	}
	if theirs.Pack != nil && bases[1].untrusted != nil {
		theirs.Pack = nil
	}
	untrusted = newHistory(bases).untrusted
	if len(untrusted) > 0 && !p.Force {
		return r, nil, message.WithHint(errUntrusted(untrusted[0], p.ours.pack), "a writer can replace it with --force; if its author is a writer by then, their next push brings its changes back")
	}
	return r, untrusted, nil
}

// plan returns the version that the registry should have, and sets the Outcome.
func (p *Push) plan(theirs *source.Offer, r roster, untrusted []*Base, receipt *Receipt) (*pack.Pack, error) {
	ours, h := p.ours.pack, history{tips: []*Base{p.ours}, untrusted: untrusted}
	lost, isLost := lostVersion(theirs, p.Ref)
	isLost = isLost && !ours.Version.Includes(lost)
	var published *Base
	if theirs.Pack != nil {
		published = newBase(FromRegistry, theirs.Pack)
		published.doubted = r.doubts(published)
	}
	if p.ours.own {
		h.own = p.ours
	}

	if published != nil && published.mayStandFor(p.ours) && theirs.Pack.Version.Includes(ours.Version) && !ours.Edited() {
		isOlder := ours.Version.ID != theirs.Pack.Version.ID
		switch {
		case p.Force && (isOlder || isLost):
		case isOlder && p.Source.Fixed():
			return nil, message.WithHint(fmt.Errorf("%v is older than v%d in the registry", ours.Manifest, theirs.Pack.Manifest.PackVersion),
				"`--force` publishes its content as a new version, which undoes the changes since")
		case !r.isCurrent(theirs.Pack):
			return p.build(history{tips: []*Base{published}, own: h.own}, r, receipt)
		case theirs.SkippedDamage: // any push mends the ref
			receipt.Outcome = Pushed
			return theirs.Pack, nil
		default:
			receipt.Outcome = UpToDate
			return theirs.Pack, nil
		}
	}
	follows := published == nil || p.ours.mayStandFor(published) && replaces(ours, theirs.Pack)
	if isLost && !p.Force {
		return nil, message.WithHint(errLost(FromRegistry, lost), "whoever has v%d can push it again; `--force` gives it up", lost.Number)
	}
	for _, b := range untrusted {
		receipt.note("%v is left behind, since %v", b, b.untrusted)
	}
	if follows && !isLost && !ours.Edited() && r.isCurrent(ours) && !slices.ContainsFunc(untrusted, hasListBeyond(ours)) {
		receipt.Outcome = Pushed
		return ours, nil
	}

	if theirs.Pack != nil {
		theirs.Pack.Stow()
		if follows {
			h.passed = append(h.passed, theirs.Pack.Version)
		} else {
			h.tips = append(h.tips, published)
		}
	}
	if isLost {
		h.passed = append(h.passed, lost)
		receipt.note("the v%d that the registry once had is left behind", lost.Number)
	}
	return p.build(h, r, receipt)
}

// hasListBeyond tells a version whose members have been changed in a way that p's have not.
func hasListBeyond(p *pack.Pack) func(*Base) bool {
	return func(b *Base) bool {
		theirs := b.pack.Members
		return theirs != nil && p.Members != nil && theirs.Related(p.Members) && !p.Members.Includes(theirs.ID())
	}
}

// replaces is supersedes for a push. Where only the clocks put ours later, nothing
// shows that its author meant to drop what it lacks.
func replaces(ours, theirs *pack.Pack) bool {
	if !supersedes(ours, theirs) {
		return false
	}
	drops := func(d pack.Difference) bool { return d.Change == pack.Removed }
	return ours.Version.Includes(theirs.Version) || !slices.ContainsFunc(pack.Diff(theirs, ours), drops)
}

// build makes a new version on top of a history whose first tip is ours.
func (p *Push) build(h history, r roster, receipt *Receipt) (next *pack.Pack, err error) {
	signing, err := r.signing(h.tips, h.untrusted, receipt.note)
	if err != nil {
		return nil, err
	}
	m := merger{prefer: p.Prefer, store: source.LocalStore(), keyring: p.Key}
	m.dispute = signing.dispute(p.Disputed.Changes, h.tips, receipt.note)
	m.howToChoose = "`--prefer ours` or `--prefer theirs` takes that side of those, and keeps every other change; `--force` takes all of ours"
	var d *pack.Draft
	summary := "merge " + message.Some(h.tips)
	if p.Force {
		receipt.Outcome = Forced
		summary = fmt.Sprintf("push v%d with --force", p.ours.PackVersion)
		d, err = m.override(h, p.ours)
	} else {
		receipt.Outcome = Merged
		d, err = m.merge(h, receipt.note)
	}
	if err != nil {
		return nil, err
	}
	if err := keepBound(d, packsOf(h.tips), nil, receipt.note); err != nil {
		return nil, orElse(err, "`envofs pack %v` merges too, and takes those flags", p.Ref)
	}
	d.Message = summary
	stored, _ := m.store.Versions(p.Ref) // only so that the new version can be kept there
	d.Manifest.PackVersion = max(d.Manifest.PackVersion, stored.Highest+1)
	d.Manifest.Project, d.Manifest.Environment, d.Author = p.Ref.Project, p.Ref.Environment, authorName()
	next, err = signing.build(d)
	if err != nil {
		return nil, fmt.Errorf("cannot make the next version of %v: %w", p.Ref, err)
	}
	if err := checkSkills(next, p.Key, h.tips...); err != nil {
		return nil, orElse(err, "`envofs pack %v` merges too, and takes those flags", p.Ref)
	}
	return next, nil
}

// upload sends next in the place of the bundle that has this tag.
func (p *Push) upload(ctx context.Context, client *registry.Client, next *pack.Pack, tag registry.Tag, blind bool, receipt *Receipt) error {
	bundle, err := next.SealBundle(next.Key(), p.Ref)
	if err != nil {
		return err
	}
	defer bundle.Close()
	receipt.Bytes = bundle.Size()
	if blind {
		receipt.Version, err = client.Push(ctx, p.Ref, bundle, bundle.Size())
	} else {
		receipt.Version, err = client.Replace(ctx, p.Ref, tag, bundle, bundle.Size())
	}
	if errors.Is(err, registry.ErrTooLarge) {
		err = fmt.Errorf("%v makes a bundle of %.1f MiB: %w", next.Manifest, float64(bundle.Size())/(1<<20), err)
	}
	return err
}

// keep adds a version that the push made to the local store, unless that has a
// version which it lacks. The registry has it anyway, and the next `pack` finds it there.
func (p *Push) keep(ctx context.Context, next *pack.Pack, bases []*Base) {
	writer, err := source.LocalStore().Lock(ctx)
	if err != nil {
		return
	}
	defer writer.Close()
	newest, _ := pack.NewestVersion(writer.Dir(p.Ref))
	if v, err := pack.PeekVersion(newest); err != nil || !next.Version.Includes(v) {
		return
	}
	if _, err := writer.Add(ctx, next); err == nil {
		keepBases(ctx, writer, p.Ref, bases)
	}
}
