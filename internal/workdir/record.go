package workdir

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/proc"
)

// A record lists what may have been done to one workdir, which can be more than was.
type record struct {
	Version  int      `json:"version"`
	Dir      string   `json:"dir"`
	Identity identity `json:"identity"`
	// Label marks the workdir's lines in git's files, and stays if Dir moves.
	Label      string  `json:"label"`
	Mountpoint string  `json:"mountpoint"`
	Server     proc.ID `json:"server"`
	Boot       string  `json:"boot"`

	// Links maps the path of each symlink in the workdir to its text.
	Links map[string]string `json:"links"`
	// SharedLinks are those outside it. Other workdirs may want the same paths,
	// and may hold them now.
	SharedLinks map[string]string `json:"sharedLinks"`
	changes
	// Excludes are the files that have a block of ours, and WorktreeLock is the
	// file that keeps git from removing the work tree.
	Excludes     []string `json:"excludes"`
	WorktreeLock string   `json:"worktreeLock,omitempty"`
	// IgnoreFiles are the .gitignore files that have a block of ours.
	IgnoreFiles []string `json:"ignoreFiles,omitempty"`

	// Note is the caller's. A record that has one outlives a mishap, as Ended.
	Note  json.RawMessage `json:"note,omitempty"`
	Ended *Ending         `json:"ended,omitempty"`

	slot     string // its directory in the journal, if it has one
	saved    []byte
	version1 bool
	// sharedCopy are the shared changes that concern it, in case shared.json lacks them.
	sharedCopy changes
	// exposed are the links that git would commit. mustAskGit is set if there may be more.
	exposed    []string
	mustAskGit bool
}

// An Ending is why a workdir lost its mount.
type Ending struct {
	Cause string    `json:"cause"`
	At    time.Time `json:"at,omitzero"`
}

// withPaths returns a copy of r in which each path has gone through convert.
// The texts of links go through convertText.
func (r record) withPaths(convert, convertText func(string) string) record {
	r.Dir, r.Mountpoint, r.WorktreeLock = convert(r.Dir), convert(r.Mountpoint), convert(r.WorktreeLock)
	r.Label = convertText(r.Label)
	r.Links = convertMap(r.Links, convert, convertText)
	r.SharedLinks = convertMap(r.SharedLinks, convert, convertText)
	r.Excludes = convertList(r.Excludes, convert)
	r.IgnoreFiles, r.exposed = convertList(r.IgnoreFiles, convert), convertList(r.exposed, convert)
	r.changes = r.changes.withPaths(convert)
	return r
}

func convertList(paths []string, convert func(string) string) []string {
	converted := make([]string, len(paths))
	for i, path := range paths {
		converted[i] = convert(path)
	}
	return converted
}

func convertMap(paths map[string]string, convertKey, convertValue func(string) string) map[string]string {
	converted := make(map[string]string, len(paths))
	for key, value := range paths {
		converted[convertKey(key)] = convertValue(value)
	}
	return converted
}

func unchanged(text string) string { return text }

// moveTo follows a workdir that was renamed.
func (r *record) moveTo(dir string) {
	old := r.Dir
	*r = r.withPaths(func(path string) string {
		if rest, inside := below(old, path); inside {
			return filepath.Join(dir, rest)
		}
		return path
	}, unchanged)
	r.Dir = dir
}

// alive reports whether r's server runs, in whichever pid namespace.
func (r *record) alive() bool { return r.visible() || r.slot != "" && disk.IsLocked(r.slot) }

// visible reports whether r's server runs where this process can see it.
func (r *record) visible() bool { return !r.rebooted() && r.Server.Alive() }

func (r *record) rebooted() bool { return r.Boot != "" && bootID() != "" && r.Boot != bootID() }

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
})

// ending says why r's server is gone, as far as that is known.
func (r *record) ending() Ending {
	switch {
	case r.Ended != nil:
		return *r.Ended
	case r.rebooted():
		return Ending{Cause: "the machine was restarted"}
	}
	return Ending{}
}

// paths lists all that r uses.
func (r *record) paths() []string {
	return slices.Concat(r.Excludes, r.links())
}

// links lists the paths of all its links.
func (r *record) links() []string {
	return slices.AppendSeq(slices.Collect(maps.Keys(r.Links)), maps.Keys(r.SharedLinks))
}

// An identity recognises a directory that was renamed.
type identity struct {
	Device uint64 `json:"device"`
	Inode  uint64 `json:"inode"`
	// Born tells a directory from a deleted one whose inode it reuses. It is
	// zero where the filesystem does not keep it.
	Born int64 `json:"born,omitempty"`
}

func (id identity) is(other identity) bool {
	sameBirth := id.Born == other.Born || id.Born == 0 || other.Born == 0
	return id.Inode != 0 && id.Inode == other.Inode && id.Device == other.Device && sameBirth
}

// below returns path relative to dir, if it is inside.
func below(dir, path string) (string, bool) {
	return strings.CutPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func ignoreAbsent(err error) error {
	if disk.IsAbsent(err) {
		return nil
	}
	return err
}
