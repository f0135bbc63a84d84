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
	}
	return "", hint.With(fmt.Errorf("%s has files, which a mount would hide", filepath.Join(dir, mount.LiveDir)), "move it aside")
}

// Join adds user to dir and repairs its links. It reports false if server has
// left dir in the meantime.
func Join(dir string, server proc.ID, user User) (joined bool, err error) {
	err = withJournal(func(j *journal) error {
		m, live, err := j.clearDead(dir)
		r := j.find(dir)
		switch {
		case err != nil || !live:
			return err
		case r == nil:
			return hint.With(fmt.Errorf("%s is mounted, but not by this user's `envofs up`", m.Point),
				"run `envofs down %s` first", quote.Shell(dir))
		case r.Server != server:
			return nil
		}
		if len(user.Harnesses) == 0 && len(r.Users) > 0 {
			user.Harnesses = r.Users[0].Harnesses
		}
		joined, r.Users = true, append(r.usersBut(user.Run), user)
		return j.sync(r)
	})
	return joined, err
}

// Leave ends a run's use of dir, and detaches dir if no user is left. It
// returns the server that then has to exit.
func Leave(dir string, run proc.ID) (server proc.ID, err error) {
	err = withRecord(dir, func(j *journal, r *record) error {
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

// Update makes dir's links follow a refresh.
func Update(dir string, contents Contents) error {
	return withRecord(dir, func(j *journal, r *record) error {
		if r.Server != proc.Self() {
			return nil
		}
		r.Contents = contents
		return j.sync(r)
	})
}

// Detach undoes all that was done to dir, unmounts it, and returns its server.
// If only is not zero, it leaves any other server's workdir alone.
func Detach(dir string, only proc.ID) (server proc.ID, err error) {
	err = withRecord(dir, func(j *journal, r *record) error {
		if only != (proc.ID{}) && only != r.Server {
			return nil
		}
		server = r.Server
		return j.undo(r)
	})
	return server, err
}

// Known reports whether the journal has a record of dir.
func Known(dir string) (bool, error) {
	j, err := readJournal()
	return err == nil && j.find(dir) != nil, err
}

// Attached returns the workdirs that the journal knows, whether or not their
// servers still run.
func Attached() ([]string, error) {
	j, err := readJournal()
	if err != nil {
		return nil, err
	}
	var dirs []string
	for _, r := range j.Workdirs {
		if _, err := os.Lstat(r.Dir); err == nil {
			dirs = append(dirs, r.Dir)
		}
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
	r := j.find(dir)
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
