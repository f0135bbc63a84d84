package workdir

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/envofs/envofs/internal/mount"
)

// sync makes the links that r wants and lacks, and removes those that it has
// and no longer wants.
func (j *journal) sync(r *record) error {
	places := j.survey(r)
	obsolete := maps.Clone(r.Links)
	if r.Links == nil {
		r.Links = map[string]string{}
	}
	var toLink []Place
	ignored := []string{r.Mountpoint}
	for _, p := range places {
		if p.wantsLink() {
			toLink = append(toLink, p)
			j.promise(r, p)
		}
		if p.wantsLink() || p.State == Linked && r.Links[p.real] != "" {
			delete(obsolete, p.real)
			// Worktrees share an exclude file, and in another one a context
			// file of this name may be the user's own.
			if p.Role != ContextRole || strings.Contains(p.Path, "/") {
				ignored = append(ignored, p.real)
			}
		}
	}
	blocks := j.promiseExcludes(r, ignored)
	slices.Sort(j.Made) // as removeUnneeded leaves it, which spares a second write
	if err := j.save(); err != nil {
		return err
	}

	var failures failures
	for _, file := range r.Excludes {
		failures.add(writeBlock(file, r.Label, blocks[file]))
	}
	for _, p := range toLink {
		failures.add(j.link(p))
	}
	j.release(r, obsolete, &failures)
	j.removeUnneeded()
	failures.add(j.save())
	return failures.err()
}

func (p Place) wantsLink() bool {
	return p.State == Free || p.State == Abandoned || p.State == DeadLogin && p.live
}

// promise enters in the journal what linking p will change.
func (j *journal) promise(r *record, p Place) {
	r.Links[p.real] = p.text
	for _, dir := range p.missingDirs {
		j.willMake(dir + "/")
	}
	if p.State == DeadLogin {
		backup := p.real + ".envofs-backup"
		for n := 2; exists(backup); n++ {
			backup = fmt.Sprintf("%s.envofs-backup-%d", p.real, n)
		}
		j.Backups[p.real] = backup
	}
}

func (j *journal) willMake(path string) {
	if !slices.Contains(j.Made, path) {
		j.Made = append(j.Made, path)
	}
}

func (j *journal) link(p Place) error {
	perm := fs.FileMode(0o755)
	if p.Role == LoginRole {
		perm = 0o700
	}
	if len(p.missingDirs) > 0 {
		if err := os.MkdirAll(filepath.Dir(p.real), perm); err != nil {
			return err
		}
	}
	switch p.State {
	case Abandoned: // an agent may be reading through it, so it is never absent
		removePendingLink(p.real)
		if err := os.Symlink(p.text, p.real+pending); err != nil {
			return err
		}
		return os.Rename(p.real+pending, p.real)
	case DeadLogin:
		if err := os.Rename(p.real, j.Backups[p.real]); err != nil {
			return err
		}
	}
	return os.Symlink(p.text, p.real)
}

// undo takes back all that r did, and drops it from the journal.
func (j *journal) undo(r *record) error {
	var failures failures
	j.release(r, maps.Clone(r.Links), &failures)
	table, err := mount.ReadTable()
	if m, mounted := table.At(r.Mountpoint); mounted {
		err = m.Unmount()
	}
	if err != nil {
		return err
	}
	for _, file := range r.Excludes {
		failures.add(writeBlock(file, r.Label, nil))
	}
	if len(failures) == 0 { // otherwise the record stays, for another try
		j.Workdirs = slices.DeleteFunc(j.Workdirs, func(other *record) bool { return other == r })
	}
	j.removeUnneeded()
	failures.add(j.save())
	if len(failures) > 0 {
		return fmt.Errorf("%s is unmounted, but not as it was found: %s", r.Dir, failures.err().Error())
	}
	return nil
}

// release gives up links of r. One that another workdir wants passes to it.
func (j *journal) release(r *record, links map[string]string, failures *failures) {
	r.releasing = map[string]bool{}
	for path := range links {
		if _, inside := below(r.Dir, path); !inside {
			r.releasing[path] = true
		}
	}
	for _, heir := range j.Workdirs {
		wanted := func(p Place) bool { return p.State == Abandoned && r.releasing[p.real] }
		if len(r.releasing) > 0 && heir != r && heir.releasing == nil && heir.live() && slices.ContainsFunc(j.survey(heir), wanted) {
			_ = j.sync(heir) // its own doctor reports what it lacks
		}
	}
	for path, text := range links {
		if err := j.unlink(path, text); err != nil {
			failures.add(err)
		} else {
			delete(r.Links, path)
		}
	}
}

// unlink removes the link at path if it still has that text, and brings back
// the login that it displaced.
func (j *journal) unlink(path, text string) error {
	removePendingLink(path)
	found, _ := os.Readlink(path)
	if found == text {
		if err := os.Remove(path); err != nil {
			return err
		}
	} else if j.owner(path, found) != nil {
		return nil // the backup passes on with the link
	}
	// If a new login has taken the path, the backup stays beside it.
	if backup, ok := j.Backups[path]; ok && !exists(path) {
		if err := ignoreAbsent(os.Rename(backup, path)); err != nil {
			return err
		}
	}
	delete(j.Backups, path)
	return nil
}

func removePendingLink(path string) {
	if _, err := os.Readlink(path + pending); err == nil {
		_ = os.Remove(path + pending)
	}
}

// removeUnneeded removes what we made and no workdir needs, if it is empty.
// What is not empty has become the user's.
func (j *journal) removeUnneeded() {
	needed := map[string]bool{}
	for _, r := range j.Workdirs {
		for _, path := range slices.Concat(slices.Collect(maps.Keys(r.Links)), r.Excludes, []string{r.Mountpoint}) {
			for ; !needed[path]; path = filepath.Dir(path) {
				needed[path] = true
			}
		}
	}
	slices.Sort(j.Made)
	var kept []string
	for _, path := range slices.Backward(j.Made) { // children before their parents
		if dir, isDir := strings.CutSuffix(path, "/"); needed[dir] {
			kept = append(kept, path)
		} else if isDir {
			_ = syscall.Rmdir(dir)
		} else if info, err := os.Lstat(path); err == nil && info.Size() == 0 {
			_ = syscall.Unlink(path)
		}
	}
	slices.Sort(kept)
	j.Made = kept
}

// failures are the steps that went wrong while the others went on.
type failures []error

func (f *failures) add(err error) {
	if err != nil {
		*f = append(*f, err)
	}
}

func (f failures) err() error {
	if len(f) == 0 {
		return nil
	}
	return IncompleteError{f}
}
