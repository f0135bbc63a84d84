package source

import (
	"context"
	"errors"
	"fmt"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/members"
)

// Progress is told how a download goes. The total is -1 if it is not known.
type Progress func(done, total int64)

// A request is one reading of a source.
type request struct {
	keyring  pack.Keyring // is set by Spec.read
	progress Progress
	purpose  purpose
	have     registry.Tag // with toRefresh, the bundle that need not be sent again
	// looking is set if the secrets will not be put to use.
	looking bool
	// history is as in a judge.
	history bool
	// A Loader tells what it has accepted so far, which no file may have recorded.
	remembered members.Known
	wasShared  bool
}

type purpose int

const (
	toStart   purpose = iota // a cache may stand in for a registry
	toRefresh                // a registry must answer
	toWrite                  // a registry must answer, and may pass over a damaged push
)

// An Offer is the version that a source holds.
type Offer struct {
	Pack *pack.Pack
	// Seen is what this machine had seen there before.
	Seen *Seen
	// Behind is set if Pack is not the version in Seen or a later one.
	Behind error
	// Untrusted is set, for a writer alone, if the environment's members do not vouch
	// for Pack. A new version may take its place, but none of its content, unless
	// this is a pack.ErrDisputed.
	Untrusted error
	// Vouched is set for a stored version that has Doubts, if it is known to be older than the removal.
	Vouched bool
	// FirstSight is set if Pack has members that are now pinned, and nothing vouched for them.
	FirstSight bool
	// lists are the latest that are known of its members, if they do vouch for Pack.
	lists members.Known

	// The rest is set only for a registry.
	Tag           registry.Tag
	Stale         *registry.Stale
	SkippedDamage bool
	blob          *registry.Blob
}

// Open reads the version that a source holds, whatever was seen there before.
// It opens no sealed skill. A Loader is for those who will use the secrets.
func Open(ctx context.Context, spec Spec, key *crypto.Key, progress Progress) (*Offer, error) {
	return spec.read(ctx, key, request{progress: progress, looking: true, history: true})
}

// OpenToCopy is Open for someone who will take content from the version, so it pins
// the members of a file too.
func OpenToCopy(ctx context.Context, spec Spec, key *crypto.Key) (*Offer, error) {
	return spec.read(ctx, key, request{history: true})
}

// OpenToWrite is Open for a writer who will add a version to a registry or a
// bundle file. If it holds no version yet, the Offer has no Pack. The Offer has its
// Seen and its Tag even after an error, unless Seen cannot be read.
func OpenToWrite(ctx context.Context, spec Spec, key *crypto.Key, progress Progress) (*Offer, error) {
	offer, err := spec.read(ctx, key, request{progress: progress, purpose: toWrite, history: true})
	if errors.Is(err, registry.ErrNotFound) {
		return offer, nil
	}
	return offer, err
}

// OpenToWrite is the function of that name for one version in a store. trust is as in a Spec.
func (s PackStore) OpenToWrite(ref pack.Ref, number int, key *crypto.Key, trust string) (*Offer, error) {
	j := judge{spec: s.spec(ref), keyring: &keyring{key: key}, seen: new(Seen), history: true, writing: true}
	j.spec.Trust = trust
	p, err := pack.OpenDir(s.VersionDir(ref, number), j.keyring)
	if err != nil {
		return nil, j.explainMismatch(err)
	}
	offer := &Offer{Pack: p, Seen: j.seen}
	err = j.admit(offer)
	if errors.Is(err, ErrUntrusted) {
		offer.Untrusted, err = err, nil
	}
	return offer, err
}

// read is the one place where a source is opened, and where its members are checked.
// It remembers a version that is neither Behind nor Untrusted. The Offer is never nil.
func (s Spec) read(ctx context.Context, key *crypto.Key, r request) (*Offer, error) {
	ring := &keyring{key: key, remembered: r.remembered}
	r.keyring = ring
	// Another process may record a newer version while this one reads an older,
	// which is no rollback. So the record is read first.
	seen, err := s.seen(key)
	if err != nil {
		return &Offer{}, err
	}
	offer, err := s.source().open(ctx, r)
	if offer == nil {
		offer = &Offer{}
	}
	offer.Seen = seen
	if offer.blob != nil {
		defer func() {
			offer.blob.Discard()
			offer.blob = nil // it would keep the bundle's memory alive
		}()
	}
	if errors.Is(err, registry.ErrNotFound) {
		seen.fellBehind(pack.Version{})
	}
	j := judge{spec: s, keyring: ring, seen: seen, wasShared: r.wasShared, history: r.history, looking: r.looking}
	if err != nil {
		offer.Pack = nil
		return offer, fmt.Errorf("cannot open %v: %w", s, j.explainMismatch(err))
	}
	if offer.blob != nil && offer.blob.Downloaded() {
		seen.startFromCache(r.keyring)
	}
	err = j.admit(offer)
	if errors.Is(err, ErrUntrusted) && r.purpose == toWrite {
		offer.Untrusted = err
	} else if err != nil {
		offer.Pack = nil
		return offer, fmt.Errorf("cannot open %v: %w", s, err)
	}
	seen.dropIfOusted(offer)
	offer.Behind = seen.check(offer.Pack)
	if offer.Behind != nil {
		seen.fellBehind(offer.Pack.Version)
	}
	if offer.Behind != nil || offer.Untrusted != nil {
		return offer, nil
	}
	seen.Advance(offer.Pack)
	if offer.blob != nil {
		offer.blob.Commit()
	}
	return offer, nil
}
