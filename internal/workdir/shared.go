package workdir

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/mount"
)

// sharedChanges are the changes to places that several workdirs may use: the
// home directory, and a repository's git directory.
type sharedChanges struct {
	changes
	others []*record
	saved  []byte
}

func sharedPath() string { return filepath.Join(journalDir(), "shared.json") }

// readShared takes a damaged file for an empty one. That costs at most some
// empty directories and a backup that stay.
func readShared() *sharedChanges {
	text, _ := os.ReadFile(sharedPath())
	var stored changes
	if json.Unmarshal(text, &stored) != nil {
		return new(sharedChanges)
	}
	return &sharedChanges{changes: stored.withPaths(message.FromUTF8), saved: text}
}

func (s *sharedChanges) save() error {
	if len(s.Made)+len(s.Backups) == 0 {
		s.saved = nil
		return ignoreAbsent(os.Remove(sharedPath()))
	}
	text, err := json.Marshal(s.withPaths(message.ToUTF8))
	if err != nil || bytes.Equal(text, s.saved) {
		return err
	}
	if err := disk.Replace(sharedPath(), text, 0o600); err != nil {
		return unusable(err)
	}
	s.saved = text
	return nil
}

// usesShared reports whether undoing r needs the journal's lock.
func (r *record) usesShared() bool {
	if len(r.SharedLinks)+len(r.sharedCopy.Made) > 0 {
		return true
	}
	// We may have made an exclude file, or have been about to.
	return slices.ContainsFunc(r.Excludes, func(file string) bool { return !exists(file) }) ||
		slices.ContainsFunc(readShared().Made, func(made string) bool { return leadsToAny(made, r.Excludes) })
}

// withShared calls change with the journal locked, and then removes what no
// workdir needs any more.
func (r *record) withShared(change func(*sharedChanges)) error {
	if err := os.MkdirAll(journalDir(), 0o700); err != nil {
		return unusable(err)
	}
	unlock, err := disk.LockDir(journalDir(), mount.Patience)
	if err != nil {
		return err
	}
	defer unlock()
	j, err := readJournal()
	if err != nil {
		return err
	}
	disk.RemoveStaged(sharedPath())
	s := readShared()
	s.others = j.others(r)
	s.adopt(r.sharedCopy)
	change(s)
	return s.settle(r)
}

func (s *sharedChanges) adopt(more changes) {
	for _, made := range more.Made {
		s.willMake(made)
	}
	for path, backup := range more.Backups {
		if s.Backups[path] == "" {
			s.willBackUp(path, backup)
		}
	}
}

// settle removes what neither r nor another workdir needs, and saves the rest.
func (s *sharedChanges) settle(r *record) error {
	inUse := r.paths()
	for _, other := range s.others {
		inUse = append(inUse, other.paths()...)
	}
	s.tidy(inUse)
	r.sharedCopy = s.concerning(r.SharedLinks, r.Excludes)
	return s.save()
}

// linkAll makes those of r's links that no other live workdir holds.
func (s *sharedChanges) linkAll(r *record, links []Link, failed *failures) {
	// Another workdir may have come or gone since r last looked.
	places := slices.DeleteFunc(r.survey(links), func(p Place) bool { return !p.needsLink() })
	for _, p := range places {
		s.promise(p)
	}
	if err := s.save(); err != nil {
		failed.add(err)
		return
	}
	for _, p := range places {
		failed.add(s.link(p))
	}
}

// release passes a link on to a live workdir that wants its path, or else removes it.
func (s *sharedChanges) release(path, text string) error {
	found := linkText(path)
	if found != text && ownerOf(s.others, path, found) != nil {
		removePendingLink(path)
		return nil // the backup stays with the link
	}
	for _, heir := range s.others {
		if wanted := heir.SharedLinks[path]; found == text && wanted != "" && heir.alive() {
			return repoint(path, wanted)
		}
	}
	return s.unlink(path, text)
}
