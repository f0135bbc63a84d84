// Package workdir attaches a mount to a directory that has files of its own,
// and leaves that directory as it was found.
//
// Only .envo is mounted. Everything else that a harness looks for is a symlink
// into it, made only where nothing exists. Each change is written to a journal
// first, so that any process can undo it, after a crash or a reboot too. One
// journal and one lock serve all of a user's workdirs, because they share
// things: git's exclude file, and the paths of logins in the home directory.
package workdir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/quote"
	"github.com/envofs/envofs/internal/xdg"
)

// Contents is what a mount has for linking.
type Contents struct {
	EnvFile string   `json:"envFile"`
	Skills  []string `json:"skills"`
	Logins  []Login  `json:"logins"`
}

// A Login is a credential file and the place where its harness reads it.
type Login struct {
	Provider string `json:"provider"`
	Path     string `json:"path"`
	Live     bool   `json:"live"`
}

// Linkable reports whether a login's path says where it goes. A relative one does not.
func Linkable(path string) bool { return filepath.IsAbs(xdg.Expand(path)) }

// A User is a command that wants the workdir attached. It stays attached until
// its last user leaves.
type User struct {
	// Run is the `envofs run` that is the user. It is zero for `envofs up`.
	Run       proc.ID  `json:"run,omitzero"`
	Harnesses []string `json:"harnesses"`
}

// A Site is where in a workdir the mount goes.
type Site struct {
	Mountpoint string
	// IgnoredByGit is set if a repository surrounds the mountpoint and ignores it.
	IgnoredByGit bool
}

// ErrAttached means that another server was first. Join that one.
var ErrAttached = errors.New("the workdir is already attached")

// An IncompleteError lists links that could not be made or removed. Everything
// else was done.
type IncompleteError struct{ Causes []error }

func (e IncompleteError) Error() string {
	if more := len(e.Causes) - 1; more > 0 {
		return fmt.Sprintf("%v (and %d more)", e.Causes[0], more)
	}
	return e.Causes[0].Error()
}

// Fatal returns err, unless that is an IncompleteError.
func Fatal(err error) error {
	if errors.As(err, new(IncompleteError)) {
		return nil
	}
	return err
}

// Attach links contents into dir and calls serve to mount them, as this process.
// Unless the error is an IncompleteError, nothing is left behind.
func Attach(dir string, contents Contents, user User, serve func(Site) error) error {
	return withJournal(func(j *journal) error {
		if _, live, err := j.clearDead(dir); err != nil || live {
			return cmp.Or(err, ErrAttached)
		}
		mountpoint, err := chooseMountpoint(dir)
		if err != nil {
			return err
		}
		r := &record{
			Dir: dir, Identity: identify(dir), Label: dir, Mountpoint: mountpoint,
			Server: proc.Self(), Contents: contents, Users: []User{user},
		}
		if j.find(func(other *record) bool { return other.Label == dir }) != nil { // it has moved away
			r.Label = fmt.Sprintf("%s (%d)", dir, r.Server.PID)
		}
		j.Workdirs = append(j.Workdirs, r)
		if !exists(mountpoint) {
			j.willMake(mountpoint + "/")
		}
		incomplete := j.sync(r)
		if err = Fatal(incomplete); err == nil {
			err = os.MkdirAll(mountpoint, 0o755)
		}
		if err == nil {
			err = serve(Site{mountpoint, ignoredByGit(mountpoint)})
		}
		if err != nil {
			_ = j.undo(r) // err is the one to report, and `down` can finish this
		}
		return cmp.Or(err, incomplete)
	})
}

// chooseMountpoint picks a place where the mount hides nothing.
func chooseMountpoint(dir string) (string, error) {
	for _, name := range []string{mount.EnvoDir, mount.LiveDir} {
		path := filepath.Join(dir, name)
		if info, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			return path, nil
		} else if err != nil {
			return "", err
		} else if !info.IsDir() {
			return "", hint.With(fmt.Errorf("%s is a file or a symlink, where a directory must be", path), "move it aside")
		}
		if entries, err := os.ReadDir(path); err != nil || len(entries) == 0 {
			return path, err
		}
		// An agent would read the frozen files in place of the mount's.
		if control, err := os.Lstat(filepath.Join(path, filepath.Dir(mount.StatusFile))); err == nil && control.IsDir() {
			return "", hint.With(fmt.Errorf("%s is a copy of a mounted view", path), "delete it, unless you have added files of your own")
		}
	}
	return "", hint.With(fmt.Errorf("%s has files, which a mount would hide", filepath.Join(dir, mount.LiveDir)), "move it aside")
}

// Join adds user to dir and repairs its links. It reports false if server has
// left dir in the meantime.
func Join(dir string, server proc.ID, user User) (joined bool, err error) {
	err = withJournal(func(j *journal) error {
		m, live, err := j.clearDead(dir)
		r := j.at(dir)
		switch {
		case err != nil || !live:
			return err
		case r == nil:
			return hint.With(fmt.Errorf("%s is mounted, but not by this user's `envofs up`", m.Point),
				"run `envofs down %s` first", quote.Shell(dir))
		case r.Server != server:
			return nil
		}
		for _, earlier := range r.Users {
			// A second `up` adds to the first, and a user that names none takes what is there.
			if earlier.Run == user.Run || len(user.Harnesses) == 0 {
				user.Harnesses = slices.Concat(earlier.Harnesses, slices.DeleteFunc(user.Harnesses, func(name string) bool {
					return slices.Contains(earlier.Harnesses, name)
				}))
			}
		}
		joined, r.Users = true, append(r.usersBut(user.Run), user)
		return j.sync(r)
	})
	return joined, err
}

// Leave ends a run's use of its workdir, and detaches that if no user is left.
// It returns the server that then has to exit.
func Leave(run proc.ID) (server proc.ID, err error) {
	usedByRun := func(j *journal) *record {
		return j.find(func(r *record) bool { return slices.ContainsFunc(r.Users, func(u User) bool { return u.Run == run }) })
	}
	err = withRecord(usedByRun, func(j *journal, r *record) error {
		if r.Users = r.usersBut(run); len(r.Users) > 0 {
			return j.sync(r)
		}
		server = r.Server
		return j.undo(r)
	})
	return server, err
}

// usersBut returns the users apart from one, and from runs that have ended.
func (r *record) usersBut(run proc.ID) []User {
	return slices.DeleteFunc(slices.Clone(r.Users), func(u User) bool {
		return u.Run == run || u.Run != proc.ID{} && !u.Run.Alive()
	})
}

func servedBy(server proc.ID) func(*journal) *record {
	return func(j *journal) *record { return j.find(func(r *record) bool { return r.Server == server }) }
}

// Update makes the links of a server's workdir follow a refresh.
func Update(server proc.ID, contents Contents) error {
	return withRecord(servedBy(server), func(j *journal, r *record) error {
		r.Contents = contents
		return j.sync(r)
	})
}

// Release undoes all that was done to a server's workdir, and unmounts it.
func Release(server proc.ID) error { return withRecord(servedBy(server), (*journal).undo) }

// Detach is Release for whichever server dir has, and returns that.
func Detach(dir string) (server proc.ID, err error) {
	err = withRecord(func(j *journal) *record { return j.at(dir) }, func(j *journal, r *record) error {
		server = r.Server
		return j.undo(r)
	})
	return server, err
}

// FirstKnown returns the first of dirs that the journal has a record of, or "".
func FirstKnown(dirs []string) (string, error) {
	j, err := readJournal()
	if err != nil || len(j.Workdirs) == 0 {
		return "", err
	}
	if i := slices.IndexFunc(dirs, func(dir string) bool { return j.at(dir) != nil }); i >= 0 {
		return dirs[i], nil
	}
	return "", nil
}

// Attached returns the workdirs that the journal knows, whether or not they and
// their servers still exist.
func Attached() (dirs []string, err error) {
	j, err := readJournal()
	if err != nil {
		return nil, err
	}
	for _, r := range j.Workdirs {
		dirs = append(dirs, r.Dir)
	}
	return dirs, nil
}

// clearDead returns dir's live mount. If it has none, whatever a dead server
// left there is removed.
func (j *journal) clearDead(dir string) (m mount.Mount, live bool, err error) {
	table, err := mount.ReadTable()
	if err != nil {
		return m, false, err
	}
	m, mounted := table.In(dir)
	r := j.at(dir)
	switch {
	case mounted && (r != nil && r.Server.Alive() || !m.Dead()):
		return m, true, nil
	case r != nil:
		return m, false, j.undo(r)
	case mounted:
		return m, false, m.Unmount()
	}
	return m, false, nil
}
