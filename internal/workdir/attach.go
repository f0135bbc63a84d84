package workdir

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
)

// ErrAttached means that another server was first. Join that one.
var ErrAttached = errors.New("the workdir is already attached")

// ErrDetached means that the workdir was taken down meanwhile.
var ErrDetached = errors.New("the workdir was taken down meanwhile")

// A Site is where in a workdir the mount goes.
type Site struct {
	Mountpoint string
	// IgnoredByGit is set if a repository surrounds the mountpoint and ignores it.
	IgnoredByGit bool
	// Socket is where the server is to take requests.
	Socket string
}

// A Plan is what a workdir should have.
type Plan struct {
	// Links depend on where the mount is, which is mount.EnvoDir or mount.LiveDir.
	Links func(envoDir string) []Link
	// Note is kept with the record, and given back after a mishap.
	Note json.RawMessage
}

// An Attachment is a workdir that this process serves.
type Attachment struct {
	dir     *os.File // follows a rename, and takes the workdir's lock
	slot    *os.File // is locked for as long as this process lives
	envoDir string
	mounted func() bool
	// unmark is nil if another namespace's server has marked the mountpoint first.
	unmark func()

	mu      sync.Mutex // is held for a whole change, and guards the three below
	record  *record
	earlier []*record // of mishaps, which are forgotten once this one has a note
	changes int       // how many have ended

	// These two are for Survey, which takes no lock. settled is a copy of the record
	// after the last change. wantedSince has the path of each link that no change is
	// making or removing, with the number of the change that first tried to make it.
	settled     atomic.Pointer[record]
	wantedSince atomic.Pointer[map[string]int]
}

// A Mounter mounts the view at a site. The function that it returns reports
// whether that mount is still there.
type Mounter func(Site) (mounted func() bool, err error)

// Attach makes the plan's links in dir, and mounts. Leftovers of an earlier
// server are cleared first; Sweep explains usual.
//
// If it returns an Attachment and an error, some steps failed and all others were done.
// If it returns no Attachment, nothing is left behind.
func Attach(dir string, plan Plan, usual []Link, mounter Mounter) (*Attachment, error) {
	file, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot attach there: %w", err)
	}
	if err := disk.Lock(file, mount.Patience); err != nil {
		return nil, err
	}
	defer disk.Unlock(file)
	a := &Attachment{dir: file}
	a.wantedSince.Store(&map[string]int{})
	if err := a.prepare(dir, usual); err != nil {
		return nil, err
	}
	incomplete, err := a.attach(plan, mounter)
	if err != nil {
		_ = a.record.undo(nil) // err is the one to report, and `down` can finish this
		return nil, err
	}
	a.settle(plan)
	return a, incomplete
}

// prepare clears the way, and starts a record that is not saved yet.
func (a *Attachment) prepare(dir string, usual []Link) error {
	j, err := readJournal()
	if err != nil {
		return err
	}
	if a.earlier, err = j.clearDead(dir, usual); err != nil {
		return err
	}
	if a.envoDir, err = chooseEnvoDir(dir); err != nil {
		return err
	}
	r := &record{
		Dir: dir, Identity: identify(dir), Label: dir, Mountpoint: filepath.Join(dir, a.envoDir), Server: proc.Self(), Boot: bootID(),
		Links: map[string]string{}, SharedLinks: map[string]string{},
	}
	r.slot = slotOf(r.Identity, r.Server)
	if slices.ContainsFunc(j.records, func(other *record) bool { return other.Label == dir && other.Dir != dir }) { // it has moved away
		r.Label = fmt.Sprintf("%s (%d)", dir, r.Server.PID)
	}
	if !exists(r.Mountpoint) {
		r.willMake(r.Mountpoint + "/")
	}
	a.record = r
	return nil
}

func (a *Attachment) attach(plan Plan, mounter Mounter) (incomplete, err error) {
	r := a.record
	if err := os.MkdirAll(r.slot, 0o700); err != nil {
		return nil, unusable(err)
	}
	if a.slot, err = os.Open(r.slot); err != nil {
		return nil, unusable(err)
	}
	if err := disk.Lock(a.slot, mount.Patience); err != nil {
		return nil, unusable(err)
	}
	r.Note = plan.Note
	var failed failures
	if err := r.sync(plan.Links(a.envoDir), &failed); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(r.Mountpoint, 0o755); err != nil {
		return nil, err
	}
	// In another mount namespace the workdir looks abandoned. This lock says that it is not.
	a.unmark, _ = disk.LockDir(r.Mountpoint, 0)
	seen := r.hideFromGit(&failed, r.Mountpoint)
	ignored := findRepository(filepath.Dir(r.Mountpoint)).top != "" && !seen[r.Mountpoint]
	a.mounted, err = mounter(Site{r.Mountpoint, ignored, SocketPath(r.Dir, r.Server)})
	return failed.err(), err
}

// clearDead removes whatever a dead server left in dir, and returns the records
// that stay to tell of it. It fails with ErrAttached if dir has a live mount.
func (j journal) clearDead(dir string, usual []Link) ([]*record, error) {
	if err := j.refuseNewer(dir); err != nil {
		return nil, err
	}
	table, err := mount.ReadTable()
	if err != nil {
		return nil, err
	}
	records := j.at(dir)
	m, mounted := table.In(dir)
	if mounted && (slices.ContainsFunc(records, (*record).alive) || !m.Dead()) {
		return nil, ErrAttached
	}
	if err := unmount(dir, records); err != nil {
		return nil, err
	}
	for _, r := range records {
		if err := r.undo(new(r.ending())); err != nil {
			return nil, err
		}
	}
	if _, err := j.sweep(dir, usual); err != nil && !errors.Is(err, mount.ErrHidden) {
		return nil, err
	}
	return records, nil
}

// chooseEnvoDir picks a place where the mount hides nothing.
func chooseEnvoDir(dir string) (string, error) {
	for _, name := range []string{mount.EnvoDir, mount.LiveDir} {
		path := filepath.Join(dir, name)
		info, err := os.Lstat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return name, nil
		case err != nil:
			return "", err
		case !info.IsDir():
			return "", message.WithHint(fmt.Errorf("%s is a file or a symlink, where a directory must be", path), "move it aside")
		}
		if entries, err := os.ReadDir(path); err != nil || len(entries) == 0 {
			return name, err
		}
		// An agent would read the frozen files in place of the mount's.
		if control, err := os.Lstat(filepath.Join(path, filepath.Dir(mount.StatusFile))); err == nil && control.IsDir() {
			return "", message.WithHint(fmt.Errorf("%s is a copy of a mounted view", path), "delete it, unless you have added files of your own")
		}
	}
	return "", message.WithHint(fmt.Errorf("%s has files, which a mount would hide", filepath.Join(dir, mount.LiveDir)), "move it aside")
}

// change runs do with the workdir locked, and the record at its present path.
func (a *Attachment) change(do func(*record) error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := disk.Lock(a.dir, mount.Patience); err != nil {
		return err
	}
	defer disk.Unlock(a.dir)
	a.followRename(a.record)
	return do(a.record)
}

func (a *Attachment) followRename(r *record) {
	dir, err := os.Readlink(fmt.Sprint("/proc/self/fd/", a.dir.Fd()))
	if err == nil && dir != r.Dir && identify(dir).is(r.Identity) {
		r.moveTo(dir)
	}
}

// want tells Survey which links to look at. A link that was not wanted before
// gets the number since, and zero leaves it out.
func (a *Attachment) want(links []Link, since int) {
	before, now := *a.wantedSince.Load(), map[string]int{}
	for _, link := range links {
		now[link.Path] = cmp.Or(before[link.Path], since)
	}
	a.wantedSince.Store(&now)
}

// settle ends a change.
func (a *Attachment) settle(plan Plan) {
	a.changes++
	a.want(plan.Links(a.envoDir), a.changes)
	a.settled.Store(new(a.record.withPaths(unchanged, unchanged)))
	if a.record.Note == nil {
		return
	}
	for _, r := range a.earlier {
		if !r.version1 { // those went when they were undone
			_ = r.forget() // `down` forgets it too
		}
	}
	a.earlier = nil
}

// Sync makes the links that the plan has and the workdir lacks, and removes those
// that the plan no longer has.
func (a *Attachment) Sync(plan Plan) error {
	return a.change(func(r *record) error {
		if !a.mounted() {
			return ErrDetached
		}
		defer a.settle(plan)
		r.Note = plan.Note
		links := plan.Links(a.envoDir)
		a.want(links, 0)
		var failed failures
		if err := r.sync(links, &failed); err != nil {
			return err
		}
		r.hideFromGit(&failed)
		return failed.err()
	})
}

// Survey returns what stands at the plan's links now. It waits for no change, and so
// leaves out the links that a Sync has yet to make, or has removed meanwhile.
func (a *Attachment) Survey(plan Plan) []Place {
	before := *a.wantedSince.Load()
	places := a.snapshot().survey(slices.DeleteFunc(plan.Links(a.envoDir), func(l Link) bool { return before[l.Path] == 0 }))
	after := *a.wantedSince.Load()
	return slices.DeleteFunc(places, func(p Place) bool { return after[p.Path] != before[p.Path] })
}

// Dir returns the workdir's present path.
func (a *Attachment) Dir() string { return a.snapshot().Dir }

func (a *Attachment) snapshot() *record {
	r := *a.settled.Load()
	a.followRename(&r)
	return &r
}

// Release unmounts the workdir and undoes all that was done to it. A cause means
// that no one asked for that, and is kept for Lookup.
func (a *Attachment) Release(cause string) error {
	return a.change(func(r *record) error {
		if a.unmark != nil {
			defer a.unmark()
		}
		if !a.mounted() {
			return r.undoUnlessSuperseded(nil)
		}
		if err := unmount(r.Dir, nil); err != nil {
			return err
		}
		if cause == "" {
			return r.undo(nil)
		}
		return r.undo(&Ending{cause, time.Now().UTC()})
	})
}
