package workdir

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/proc"
	"github.com/envofs/envofs/internal/xdg"
)

const journalVersion = 1

// The journal lists what may have been done, which can be more than was.
// It holds paths and names, never content.
type journal struct {
	Version  int       `json:"version"`
	Workdirs []*record `json:"workdirs"`
	// Made lists the directories (with a final slash) and exclude files that
	// did not exist before. Each goes when it is empty and no workdir needs it.
	Made []string `json:"made"`
	// Backups maps the path of a dead login to where it was moved.
	Backups map[string]string `json:"backups"`

	saved []byte
}

// A record is one attached workdir.
type record struct {
	Dir      string   `json:"dir"`
	Identity identity `json:"identity"`
	// Label marks the workdir's block in exclude files, and stays if Dir moves.
	Label      string   `json:"label"`
	Mountpoint string   `json:"mountpoint"`
	Server     proc.ID  `json:"server"`
	Contents   Contents `json:"contents"`
	Users      []User   `json:"users"`
	// Links maps the path of each symlink to its text.
	Links    map[string]string `json:"links"`
	Excludes []string          `json:"excludes"`

	releasing map[string]bool // links that another workdir may take over
}

// An identity recognises a directory that was renamed.
type identity struct {
	Device uint64 `json:"device"`
	Inode  uint64 `json:"inode"`
}

func identify(dir string) identity {
	var stat syscall.Stat_t
	if syscall.Stat(dir, &stat) != nil {
		return identity{}
	}
	return identity{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev is narrower on macOS
}

func journalPath() string { return filepath.Join(xdg.State(), "workdirs.json") }

func readJournal() (*journal, error) {
	j := &journal{Version: journalVersion, Backups: map[string]string{}}
	text, err := os.ReadFile(journalPath())
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return j, nil
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, j); j.Version > journalVersion {
		return nil, fmt.Errorf("%s was written by a newer envofs", journalPath())
	} else if err != nil {
		return nil, hint.With(fmt.Errorf("%s is damaged: %w", journalPath(), err),
			"delete it, and remove by hand any symlinks into .envo that are left in your workdirs")
	}
	j.saved = text
	return j, nil
}

// withJournal calls change with the journal locked.
func withJournal(change func(*journal) error) error {
	lock := flock.New(filepath.Join(xdg.State(), "workdirs.lock"))
	if err := os.MkdirAll(xdg.State(), 0o700); err != nil {
		return unwritable(err)
	} else if err := lock.Lock(); err != nil {
		return unwritable(err)
	}
	defer lock.Close()
	j, err := readJournal()
	if err != nil {
		return err
	}
	return change(j)
}

// withRecord is withJournal for a workdir that may not be attached, in which
// case it does nothing and writes nothing.
func withRecord(dir string, change func(*journal, *record) error) error {
	if j, err := readJournal(); err != nil || j.find(dir) == nil {
		return err
	}
	return withJournal(func(j *journal) error {
		if r := j.find(dir); r != nil {
			return change(j, r)
		}
		return nil
	})
}

func unwritable(err error) error {
	return hint.With(fmt.Errorf("cannot write the journal of changes to workdirs: %w", err),
		"make room there or point XDG_STATE_HOME elsewhere; `envofs mount` needs no journal")
}

func (j *journal) save() error {
	if len(j.Workdirs) == 0 {
		j.saved = nil
		return ignoreAbsent(os.Remove(journalPath()))
	}
	text, err := json.Marshal(j)
	if err != nil || bytes.Equal(text, j.saved) {
		return err
	}
	if err := replaceFile(journalPath(), text, 0o600); err != nil {
		return unwritable(err)
	}
	j.saved = text
	return nil
}

// find returns dir's record, or nil. It follows a workdir that was renamed.
func (j *journal) find(dir string) *record {
	for _, r := range j.Workdirs {
		if r.Dir == dir {
			return r
		}
	}
	for _, r := range j.Workdirs {
		if id := identify(dir); id != (identity{}) && r.Identity == id && identify(r.Dir) != id {
			j.move(r, dir)
			return r
		}
	}
	return nil
}

func (j *journal) move(r *record, dir string) {
	moved := func(path string) string {
		if rest, ok := below(r.Dir, path); ok {
			return dir + "/" + rest
		}
		return path
	}
	links := map[string]string{}
	for path, text := range r.Links {
		links[moved(path)] = text
	}
	for _, paths := range [][]string{j.Made, r.Excludes} {
		for i := range paths {
			paths[i] = moved(paths[i])
		}
	}
	r.Links, r.Mountpoint = links, moved(r.Mountpoint)
	r.Dir = dir
}

// below returns path relative to dir, if it is inside.
func below(dir, path string) (string, bool) {
	return strings.CutPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// pending is the suffix under which a file or link is prepared. It is fixed, so
// that one which a crash left behind can be found.
const pending = ".envofs-new"

// replaceFile gives path new content, whole or not at all. An existing file
// keeps its mode, and its owner if that is in our power.
func replaceFile(path string, content []byte, perm fs.FileMode) error {
	if err := ignoreAbsent(os.Remove(path + pending)); err != nil {
		return err
	}
	file, err := os.OpenFile(path+pending, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	if old, absent := os.Stat(path); absent == nil {
		owner := old.Sys().(*syscall.Stat_t)
		_ = file.Chown(int(owner.Uid), int(owner.Gid))
		_ = file.Chmod(old.Mode())
	}
	_, err = file.Write(content)
	if err = cmp.Or(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(path+pending, path)
	}
	if err != nil {
		_ = os.Remove(path + pending)
	}
	return err
}

func ignoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}
