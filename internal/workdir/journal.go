package workdir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/envofs/envofs/internal/hint"
	"github.com/envofs/envofs/internal/mount"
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
		return nil, unusable(err)
	}
	if err := json.Unmarshal(text, j); j.Version > journalVersion {
		return nil, fmt.Errorf("%s was written by a newer envofs", journalPath())
	} else if err != nil {
		return nil, hint.With(fmt.Errorf("%s is damaged: %w", journalPath(), err),
			"delete it, and remove by hand any symlinks into .envo that are left in your workdirs")
	}
	j.saved = text
	j.followRenames()
	return j, nil
}

// withJournal calls change with the journal locked.
func withJournal(change func(*journal) error) error {
	lock := flock.New(filepath.Join(xdg.State(), "workdirs.lock"))
	if err := os.MkdirAll(xdg.State(), 0o700); err != nil {
		return unusable(err)
	} else if err := lock.Lock(); err != nil {
		return unusable(err)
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
func withRecord(find func(*journal) *record, change func(*journal, *record) error) error {
	if j, err := readJournal(); err != nil || find(j) == nil {
		return err
	}
	return withJournal(func(j *journal) error {
		if r := find(j); r != nil {
			return change(j, r)
		}
		return nil
	})
}

func unusable(err error) error {
	return hint.With(fmt.Errorf("cannot use the journal of changes to workdirs: %w", err),
		"that directory must have room and be yours (sudo may have made it), or point XDG_STATE_HOME elsewhere; `envofs mount` needs no journal")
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
		return unusable(err)
	}
	j.saved = text
	return nil
}

// at returns dir's record, or nil. A directory is known by its identity. Its
// path counts only once the server is gone, since a reboot can renumber devices.
func (j *journal) at(dir string) *record {
	id := identify(dir)
	if r := j.find(func(r *record) bool { return r.Identity == id && id != identity{} }); r != nil {
		if identify(r.Dir) != id {
			j.move(map[*record]string{r: dir})
		}
		if r.Dir == dir { // and not a bind mount of it
			return r
		}
	}
	return j.find(func(r *record) bool { return r.Dir == dir && !r.Server.Alive() })
}

func (j *journal) find(match func(*record) bool) *record {
	if i := slices.IndexFunc(j.Workdirs, match); i >= 0 {
		return j.Workdirs[i]
	}
	return nil
}

// followRenames finds the workdirs that were renamed, by their mounts.
func (j *journal) followRenames() {
	moves := map[*record]string{}
	readTable := sync.OnceValues(mount.ReadTable)
	for _, r := range j.Workdirs {
		if identify(r.Dir) == r.Identity {
			continue
		}
		table, _ := readTable()
		if i := slices.IndexFunc(table, func(m mount.Mount) bool {
			// A live mount without r's server is in a new directory that reuses the inode.
			return m.Workdir() != m.Point && identify(m.Workdir()) == r.Identity && (r.Server.Alive() || m.Dead())
		}); i >= 0 {
			moves[r] = table[i].Workdir()
		}
	}
	j.move(moves)
}

// move gives records new directories, all at once: two may have changed places.
func (j *journal) move(moves map[*record]string) {
	moved := func(path string) string {
		result, nearest := path, ""
		for r, dir := range moves {
			if rest, ok := below(r.Dir, path); ok && len(r.Dir) > len(nearest) {
				result, nearest = dir+"/"+rest, r.Dir
			}
		}
		return result
	}
	moveAll := func(paths []string) {
		for i := range paths {
			paths[i] = moved(paths[i])
		}
	}
	moveAll(j.Made)
	for r := range moves {
		links := map[string]string{}
		for path, text := range r.Links {
			links[moved(path)] = text
		}
		r.Links, r.Mountpoint = links, moved(r.Mountpoint)
		moveAll(r.Excludes)
	}
	for r, dir := range moves {
		r.Dir = dir
	}
}
