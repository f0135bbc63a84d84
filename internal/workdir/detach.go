package workdir

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
)

// locked calls do with dir locked, and the journal as it is then. A directory
// that was deleted has no lock, and may still have links elsewhere.
func locked(dir string, do func(journal) error) error {
	unlock, err := disk.LockDir(dir, mount.Patience)
	if ignoreAbsent(err) != nil {
		return err
	}
	if err == nil {
		defer unlock()
	}
	j, err := readJournal()
	if err != nil {
		return err
	}
	if err := j.refuseNewer(dir); err != nil {
		return err
	}
	return do(j)
}

// unmount ends dir's mount, if it has one. It fails if one of the records has a
// mount that this process cannot reach.
func unmount(dir string, records []*record) error {
	table, err := mount.ReadTable()
	if err != nil {
		return err
	}
	if m, mounted := table.In(dir); mounted {
		return m.Unmount()
	}
	if slices.ContainsFunc(records, (*record).hidden) {
		return mount.Hidden(dir)
	}
	return nil
}

// hidden reports whether r's server runs outside this process's sandbox.
func (r *record) hidden() bool { return r.Ended == nil && !r.visible() && r.alive() }

// ErrNoRecord means that the journal knows nothing of a workdir.
var ErrNoRecord = errors.New("the journal has no record of the workdir")

// Detach unmounts dir and undoes what its records say. It returns the server that
// then has to exit, if there is one. If it cannot unmount, nothing changes.
func Detach(dir string) (server proc.ID, err error) {
	err = locked(dir, func(j journal) error {
		records := j.at(dir)
		if len(records) == 0 {
			return ErrNoRecord
		}
		if err := unmount(dir, records); err != nil {
			return err
		}
		for _, r := range records {
			if r.visible() {
				server = r.Server
			}
			if err := r.undo(nil); err != nil {
				return err
			}
		}
		return nil
	})
	return server, err
}

// Bury clears up after a server of dir that has died, and keeps the cause for Lookup.
func Bury(dir string, server proc.ID, cause string, usual []Link) error {
	find := func(j journal) *record {
		if i := slices.IndexFunc(j.records, func(r *record) bool { return r.Server == server }); i >= 0 {
			return j.records[i]
		}
		return nil
	}
	j, err := readJournal()
	if err != nil {
		return err
	}
	if r := find(j); r != nil {
		dir = r.Dir // it may have been renamed
	}
	return locked(dir, func(j journal) error {
		if _, err := mount.ClearDead(filepath.Join(dir, mount.EnvoDir), filepath.Join(dir, mount.LiveDir)); err != nil {
			return err
		}
		r := find(j)
		switch {
		case r == nil:
			_, err := j.sweep(dir, usual)
			return err
		case r.Ended != nil:
			return nil
		}
		return r.undoUnlessSuperseded(&Ending{cause, time.Now().UTC()})
	})
}

// undoUnlessSuperseded is undo for a record whose mount went while the workdir
// was not locked. If another server has come since, the links there are its own.
func (r *record) undoUnlessSuperseded(ending *Ending) error {
	j, err := readJournal()
	if err != nil {
		return err
	}
	table, err := mount.ReadTable()
	if err != nil {
		return err
	}
	_, mounted := table.In(r.Dir)
	if mounted || slices.ContainsFunc(j.at(r.Dir), func(other *record) bool { return other.Ended == nil && other.Server != r.Server }) {
		return r.forget()
	}
	return r.undo(ending)
}

// An Entry is what the journal knows of a workdir.
type Entry struct {
	Dir string
	// Note is that of the latest Plan.
	Note json.RawMessage
	// Hidden is set if its server runs outside this process's sandbox.
	Hidden bool
	// Changing is set if its server runs where this process sees it. Without a
	// mount, that server is starting or stopping.
	Changing bool
	// Ending is why its server is gone. It is zero if that is not known.
	Ending Ending
}

func (r *record) entry() Entry {
	return Entry{Dir: r.Dir, Note: r.Note, Hidden: r.hidden(), Changing: r.Ended == nil && r.visible(), Ending: r.ending()}
}

// Lookup returns the entry of the first of dirs that has one, or ErrNoRecord.
func Lookup(dirs ...string) (Entry, error) {
	j, err := readJournal()
	if err != nil {
		return Entry{}, err
	}
	for _, dir := range dirs {
		if records := j.at(dir); len(records) > 0 {
			return records[0].entry(), nil
		}
	}
	return Entry{}, ErrNoRecord
}

// Entries lists the journal's workdirs, whether or not they and their servers still exist.
func Entries() ([]Entry, error) {
	j, err := readJournal()
	var entries []Entry
	for _, r := range j.records {
		entries = append(entries, r.entry())
	}
	return entries, err
}
