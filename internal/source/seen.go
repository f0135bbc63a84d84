package source

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/registry"
	"github.com/envofs/envofs/pack"
)

const seenFormat = "envofs-seen-v1"

// Seen is the newest version that this machine has read from, or pushed to, one
// registry's ref or one bundle file. It is kept apart from the cache, so that no
// answer of a registry erases it.
type Seen struct {
	spec Spec
	path string // empty for a source that is not remembered
	// inherited are the records of former keys, which stand in while path has none.
	inherited []string
	record    seenRecord
}

type seenRecord struct {
	Format string `json:"format"`
	Kind   kind   `json:"kind"`
	Source string `json:"source"`
	// Versions is by ref, since a file may hold one environment after another.
	Versions map[string]pack.Version `json:"versions"`
	// Signers has who signed those of them that have members.
	Signers map[string]*crypto.Identity `json:"signers,omitempty"`
	// Lists has their trust lines.
	Lists map[string]string `json:"lists,omitempty"`
	// Behind is what a registry held instead, while it has lost those.
	Behind *pack.Version `json:"behind,omitempty"`
}

func seenDir() string { return filepath.Join(disk.StateDir(), "seen") }

// seen reads the record of a source. Each key has its own: a history that starts
// again under a new key cannot name the versions before it. A key that has replaced
// another goes on from that one's.
func (s Spec) seen(key *crypto.Key) (*Seen, error) {
	seen := &Seen{spec: s}
	if s.describe().publish == nil {
		return seen, nil
	}
	name := strings.TrimRight(s.String(), "/")
	if dir, err := filepath.EvalSymlinks(filepath.Dir(s.Path)); s.Kind == bundleFileKind && err == nil {
		name = filepath.Join(dir, filepath.Base(s.Path))
	}
	pathFor := func(key *crypto.Key) string { return filepath.Join(seenDir(), key.Alias("seen "+name)+".json") }
	seen.path = pathFor(key)
	var err error
	seen.record, err = readSeen(seen.path)
	for _, former := range key.Keys()[1:] {
		if err == nil && seen.record.Versions == nil {
			seen.record, err = readSeen(pathFor(former))
		}
		seen.inherited = append(seen.inherited, pathFor(former))
	}
	return seen, err
}

// hadSharedKey reports whether the source has held a version without members, and not
// yet one of ref with members.
func (s *Seen) hadSharedKey(ref pack.Ref) bool {
	return len(s.record.Versions) > len(s.record.Signers) && s.record.Signers[ref.String()] == nil
}

// dropIfOusted forgets a version that an offer need not have been made from.
func (s *Seen) dropIfOusted(offer *Offer) {
	name := s.spec.refOf(offer.Pack.Manifest).String()
	isOusted := func() bool {
		seen, ok := s.record.Versions[name]
		return ok && !offer.Pack.Version.Includes(seen) && offer.ousts(s.record.Signers[name])
	}
	if isOusted() {
		s.update(func() {
			if isOusted() {
				delete(s.record.Versions, name)
				delete(s.record.Signers, name)
			}
		})
	}
}

func readSeen(path string) (record seenRecord, err error) {
	text, err := os.ReadFile(path)
	if disk.IsAbsent(err) || errors.Is(err, os.ErrPermission) { // a mount needs no home of its own
		return record, nil
	}
	if err != nil {
		return record, err
	}
	if json.Unmarshal(text, &record) != nil || record.Format != seenFormat {
		return record, message.WithHint(errors.New("the record of the versions that this machine has seen is damaged, or from a newer envofs"),
			"`rm %s` forgets them", message.ForShell(path))
	}
	return record, nil
}

// startFromCache fills an empty record with the version of the cached bundle, for a
// machine whose earlier envofs kept no record.
func (s *Seen) startFromCache(keyring pack.Keyring) {
	remote, isRegistry := s.spec.source().(remote)
	if !isRegistry || len(s.record.Versions) > 0 {
		return
	}
	if v, signer, ok := remote.cached(keyring); ok {
		s.advance(remote.ref, v, signer, "")
	}
}

// Version returns the newest version of ref that was seen.
func (s *Seen) Version(ref pack.Ref) (v pack.Version, ok bool) {
	v, ok = s.record.Versions[ref.String()]
	return v, ok
}

// Forget returns the command that erases the record, and the cached bundle that
// would stand in for it.
func (s *Seen) Forget() string {
	command := "rm -f " + forShell(append([]string{s.path}, s.inherited...))
	if remote, isRegistry := s.spec.source().(remote); isRegistry {
		if client, err := registry.New(remote.settings); err == nil {
			command += " " + message.ForShell(client.CachePath(remote.ref))
		}
	}
	return command
}

// check refuses a pack that would take this machine back.
func (s *Seen) check(p *pack.Pack) error {
	ref := s.spec.refOf(p.Manifest)
	seen, ok := s.Version(ref)
	// A file's path may be used again for another history.
	if !ok || s.spec.Kind == bundleFileKind && !p.Version.Related(seen) {
		return nil
	}
	err := refuseGoingBack(p.Version, seen, "the v%d that it gave before")
	return message.WithHint(err, "whoever has v%d can run `%s`; or, to accept this one with the secrets that it holds, run `%s`",
		seen.Number, s.spec.describe().publish(ref), s.Forget())
}

// refuseGoingBack fails if offered is older than seen, or provably not made from it.
// name is a format that describes seen, given its number.
func refuseGoingBack(offered, seen pack.Version, name string) error {
	name = fmt.Sprintf(name, seen.Number)
	switch order, proven := pack.Compare(offered, seen); {
	case order == pack.Ancestor:
		return fmt.Errorf("it holds v%d, which is older than %s", offered.Number, name)
	case order == pack.Fork && proven:
		return fmt.Errorf("it holds a v%d that was not made from %s", offered.Number, name)
	}
	return nil
}

// Advance records that the source holds p. A record that cannot be written is done
// without, so that a mount works on a read-only system.
func (s *Seen) Advance(p *pack.Pack) {
	s.advance(s.spec.refOf(p.Manifest), p.Version, signerOf(p), p.Trust())
}

// Remember records that this machine has written p to the source.
func (s Spec) Remember(p *pack.Pack, key *crypto.Key) {
	if p.Members != nil {
		s.pin(p.Members, nil)
	} else if held, pins, _ := s.heldEnvironment(); held != p.Manifest.Ref().String() {
		for _, path := range pins { // this person has put the path to another use
			_ = os.Remove(path)
		}
	}
	if seen, err := s.seen(key); err == nil {
		seen.Advance(p)
	}
}

func (s *Seen) advance(ref pack.Ref, v pack.Version, signer *crypto.Identity, trust string) {
	if seen, _ := s.Version(ref); s.path == "" || seen.ID == v.ID && s.record.Behind == nil {
		return
	}
	s.update(func() {
		if seen, ok := s.Version(ref); ok {
			if refuseGoingBack(v, seen, "v%d") != nil && v.Related(seen) {
				return // another process has gone further meanwhile
			}
			if !v.Includes(seen) {
				trust = "" // those members know nothing of the ancestors that it gains here
			}
			v = v.After(seen)
		}
		s.record.Versions[ref.String()] = v
		s.record.Behind = nil
		delete(s.record.Signers, ref.String())
		delete(s.record.Lists, ref.String())
		if signer != nil {
			s.record.Signers[ref.String()], s.record.Lists[ref.String()] = signer, trust
		}
	})
}

// fellBehind records that a registry holds only v, which may be zero. The
// versions after that then count as not pushed, so that prune keeps them.
func (s *Seen) fellBehind(v pack.Version) {
	if s.record.Kind == remoteKind && (s.record.Behind == nil || s.record.Behind.ID != v.ID) {
		s.update(func() { s.record.Behind = &v })
	}
}

// update changes the latest record, under a lock.
func (s *Seen) update(change func()) {
	if os.MkdirAll(seenDir(), 0o700) == nil {
		if unlock, err := disk.LockDir(seenDir(), 5*time.Second); err == nil {
			defer unlock()
		}
	}
	if latest, err := readSeen(s.path); err == nil && latest.Versions != nil {
		s.record = latest
	}
	if s.record.Versions == nil {
		s.record = seenRecord{Format: seenFormat, Kind: s.spec.Kind, Source: s.spec.String(), Versions: map[string]pack.Version{}}
	}
	if s.record.Signers == nil {
		s.record.Signers = map[string]*crypto.Identity{}
	}
	if s.record.Lists == nil {
		s.record.Lists = map[string]string{}
	}
	change()
	text, _ := json.Marshal(s.record) // it has no type that can fail
	_ = disk.Replace(s.path, append(text, '\n'), 0o600)
}

// allSeen returns the record of every source that has a readable one.
func allSeen() (records []seenRecord) {
	entries, _ := os.ReadDir(seenDir())
	for _, entry := range entries {
		if record, err := readSeen(filepath.Join(seenDir(), entry.Name())); err == nil {
			records = append(records, record)
		}
	}
	return records
}

// pushedVersions returns the newest version that each registry is known to have had.
func pushedVersions() (versions []pack.Version) {
	for _, record := range allSeen() {
		if record.Kind != remoteKind {
			continue
		}
		if record.Behind != nil {
			versions = append(versions, *record.Behind)
			continue
		}
		for _, v := range record.Versions {
			versions = append(versions, v)
		}
	}
	return versions
}
