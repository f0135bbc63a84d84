package author

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/internal/source"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/members"
)

// A start is the next version before a Job's own changes.
type start struct {
	draft *pack.Draft
	// bases are the versions whose content it has, or for a rollback replaces.
	bases []*Base
	// forked is set if a rollback leaves further versions behind.
	forked bool
	signing
}

const skippedDamage = "the registry's latest push is damaged, so the one before it stands in for it"

// openPublished returns the registry's version. Without a registry it returns nil.
func (j *Job) openPublished(ctx context.Context) (offer *source.Offer, err error) {
	if j.Registry != nil {
		spec := *j.Registry
		spec.Trust = j.Trust
		offer, err = source.OpenToWrite(ctx, spec, j.Key, j.Progress)
	}
	switch {
	case errors.Is(err, members.ErrNotAMember):
		return nil, err
	case err != nil:
		return nil, orElse(err, "`--base store` packs without the registry, whose version may be newer")
	case j.OnlyPublished && offer != nil && offer.Untrusted != nil:
		return nil, fmt.Errorf("cannot start from the registry's version: %w", offer.Untrusted)
	case j.OnlyPublished && (offer == nil || offer.Pack == nil):
		return nil, errors.New("--base registry: no registry is configured, or it has no " + j.Ref.String())
	case offer != nil && offer.SkippedDamage:
		j.note(skippedDamage)
	}
	return offer, nil
}

// start joins the latest versions of the store, the registry and the bundle.
func (j *Job) start(ctx context.Context, published *source.Offer, bundle *bundleFile) (start, error) {
	var bases []*Base
	versions, err := j.Store.Versions(j.Ref)
	if err != nil {
		return start{}, err
	}
	if len(versions.Numbers) > 0 {
		newest := slices.Max(versions.Numbers)
		stored, err := j.Store.OpenToWrite(j.Ref, newest, j.Key, j.Trust)
		if err != nil {
			return start{}, orElse(fmt.Errorf("cannot start from %s: %w", j.Store.VersionDir(j.Ref, newest), err),
				"if that version is damaged, move its directory out of the store to go on without it")
		}
		bases = append(bases, offeredBase(FromStore, stored, j.note))
		bases[0].own = j.Store == source.LocalStore()
	}
	if published != nil && published.Pack != nil {
		bases = append(bases, offeredBase(FromRegistry, published, j.note))
	}
	var shared *source.Offer
	if bundle != nil {
		// Large packs are held in memory one at a time.
		for _, b := range bases {
			b.pack.Stow()
		}
		shared, err = bundle.open(ctx, j.Ref, j.Key, j.Trust)
		if err != nil {
			return start{}, err
		}
	}
	if shared != nil {
		shared.Pack.Stow()
		bases = append(bases, offeredBase(FromBundle, shared, j.note))
	}

	s, err := j.prepare(bases, published)
	if err != nil {
		return start{}, err
	}
	if err := j.checkNothingLost(s.draft, published, shared); err != nil {
		return start{}, err
	}
	s.draft.Manifest.PackVersion = max(s.draft.Manifest.PackVersion, versions.Highest+1)
	return s, nil
}

// prepare settles the members, and then the content.
func (j *Job) prepare(bases []*Base, published *source.Offer) (start, error) {
	r := roster{ref: j.Ref, key: j.Key, trust: j.Trust, ruling: j.Disputed.Members}
	if err := r.gather(bases); err != nil {
		return start{}, err
	}
	h := newHistory(bases)
	if err := j.checkTrusted(h); err != nil {
		return start{}, err
	}
	signing, err := r.signing(h.tips, h.untrusted, j.note)
	if err == nil && j.MemberChange != nil {
		err = j.changeMembers(&signing)
	}
	if err != nil {
		return start{}, err
	}
	if j.Restore != nil {
		signing.sources = append(signing.sources, j.Restore)
	}
	dispute := signing.dispute(j.Disputed.Changes, h.tips, j.note)
	if from := j.Changes.From; from.isOf(j.Ref) {
		// It was opened before the versions that may have told of a removal.
		if doubt := dispute.doubtOf(from.base()); doubt.stands() {
			return start{}, message.WithHint(errors.New(doubt.String()), "`envofs diff` shows what it holds; set what you want of that yourself")
		}
		signing.sources = append(signing.sources, from.Pack)
	}
	s, err := j.join(h, published, dispute)
	s.signing = signing
	return s, err
}

// checkTrusted stops a version that would take content from one that the members do
// not vouch for. A rollback and `--base registry` take none from the others.
func (j *Job) checkTrusted(h history) error {
	for _, b := range h.untrusted {
		switch {
		case len(h.tips) == 0 && b.From == FromBundle:
			return message.WithHint(fmt.Errorf("cannot start from %v: %w", b, b.untrusted),
				"your store has no version to put in its place; bring back the file as a writer last left it, as with `git checkout COMMIT -- %s`", message.ForShell(j.Bundle))
		case len(h.tips) == 0 || b.From == FromRegistry && j.OnlyPublished:
			return fmt.Errorf("cannot start from %v: %w", b, b.untrusted)
		case j.Restore != nil || j.OnlyPublished:
			j.note("%v is left behind, since %v", b, b.untrusted)
		case b.From == FromStore:
			return message.WithHint(errUntrusted(b, h.tips[0].pack), "`--base registry` goes on without it, or move that version out of the store")
		case b.From == FromRegistry:
			return message.WithHint(errUntrusted(b, h.tips[0].pack),
				"a writer can pack with `--base store`, and replace it with `envofs push %v --force`", j.Ref)
		default:
			return message.WithHint(errUntrusted(b, h.tips[0].pack), "a writer can replace it with `envofs rollback %v@%d --bundle %s`",
				j.Ref, h.tips[0].PackVersion, message.ForShell(j.Bundle))
		}
	}
	return nil
}

func (j *Job) join(h history, published *source.Offer, dispute dispute) (start, error) {
	m := merger{prefer: j.Prefer, settles: j.Changes.overwrites, store: j.Store, keyring: j.Key, dispute: dispute}
	m.howToChoose = "add `--prefer ours` for the store's side of those, or `--prefer theirs` for the other; every other change is kept"
	switch {
	case len(h.tips) == 0:
		return start{draft: &pack.Draft{Manifest: pack.Manifest{Harness: DefaultHarness}}}, nil
	case j.Restore != nil:
		slices.Reverse(h.tips) // the changes are told from the version that others see
		j.noteLeftBehind(h.tips[1:], j.Restore)
		d, err := m.override(h, newBase(FromStore, j.Restore))
		return start{draft: d, bases: h.tips[:1], forked: len(h.tips) > 1}, err
	case j.OnlyPublished:
		j.noteLeftBehind(h.tips, published.Pack)
		base := newBase(FromRegistry, published.Pack)
		d, err := m.override(h, base)
		return start{draft: d, bases: []*Base{base}}, err
	}
	d, err := m.merge(h, j.note)
	return start{draft: d, bases: h.tips}, err
}

// noteLeftBehind names what some versions have that the chosen content overrides.
func (j *Job) noteLeftBehind(tips []*Base, chosen *pack.Pack) {
	for _, tip := range tips {
		if dropped := pack.Diff(chosen, tip.pack); len(dropped) > 0 {
			j.note("%v is left behind; it differs in %s", tip, message.Some(itemsOf(dropped)))
		}
	}
}

// checkNothingLost stops a version that readers would refuse, because they have
// seen one that it was not made from.
func (j *Job) checkNothingLost(d *pack.Draft, published, shared *source.Offer) error {
	if published != nil {
		switch lost, isLost := lostVersion(published, j.Ref); {
		case !isLost || d.Includes(lost):
		case j.OnlyPublished || j.Restore != nil:
			j.note("the v%d that the registry once had is left behind", lost.Number)
			d.Follow(lost)
		case published.Pack != nil:
			return message.WithHint(errLost(FromRegistry, lost),
				"whoever has v%d can push it again; `--base registry` gives it up, and goes on from what the registry has", lost.Number)
		default:
			return message.WithHint(errLost(FromRegistry, lost),
				"whoever has v%d can push it again; to give it up, pack with `--base store` and then run `envofs push %v --force`", lost.Number, j.Ref)
		}
	}
	if shared != nil {
		if lost, isLost := lostVersion(shared, j.Ref); isLost && !d.Includes(lost) {
			return message.WithHint(errLost(FromBundle, lost), "bring back the newer file, as with `git pull`; to give it up, run `%s`", shared.Seen.Forget())
		}
	}
	return nil
}

// ConsultRegistry has the job consider the version in the registry at url or,
// if that is empty, in the configured one. There may be none.
func (j *Job) ConsultRegistry(url string) error {
	settings, configured, err := registry.Resolve(url)
	if err == nil && configured {
		j.Registry = new(source.InRegistry(j.Ref, settings))
	}
	return err
}

// RollBackTo has the job restore a version of the local store, which it opens with its Key.
func (j *Job) RollBackTo(ctx context.Context, version source.Spec) error {
	version.Trust = j.Trust
	offer, err := source.Open(ctx, version, j.Key, nil)
	if err != nil {
		return err
	}
	j.Ref, j.Store, j.Restore = version.Ref, source.LocalStore(), offer.Pack
	j.Message = cmp.Or(j.Message, fmt.Sprintf("roll back to v%d", version.Number))
	return nil
}
