package source

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/envofs/envofs/crypto"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/workdir"
	"github.com/envofs/envofs/pack"
	"github.com/envofs/envofs/pack/members"
)

// The pins are what this machine knows of members, whatever source it came by:
//
//	environments/PROJECT/ENV   a members.Known, with an empty line between its lists
//	paths/HASH                 the name of the environment with members that a path has held
//	shared/ALIAS               an empty file, for a directory that a shared key has opened
//
// Without the second kind, a pack under a new name would pass for a first sight. The
// third does for a directory what Seen does for a bundle and a registry.
//
// A pin that cannot be written is done without, so that a mount works on a read-only
// system. The doctor says so.
func pinsDir() string { return filepath.Join(disk.StateDir(), "pins") }

func pinPath(environment string) string { return filepath.Join(pinsDir(), "environments", environment) }

// ForgetMembers returns the command that erases an environment's pin.
func ForgetMembers(environment string) string { return "rm " + message.ForShell(pinPath(environment)) }

// readPin returns "" for a pin that is not there.
func readPin(path string) (string, error) {
	text, err := os.ReadFile(path)
	if disk.IsAbsent(err) || errors.Is(err, os.ErrPermission) { // a mount needs no home of its own
		return "", nil
	}
	return unsafe.String(unsafe.SliceData(text), len(text)), err // a copy of a long list would show in the time of a start
}

func writePin(path, text string) {
	if os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		_ = disk.Replace(path, []byte(text), 0o600)
	}
}

// Pinned returns the latest lists of an environment's members that this machine has seen.
func Pinned(environment string) (known members.Known, err error) {
	text, err := readPin(pinPath(environment))
	for text != "" {
		end := len(text)
		if i := strings.Index(text, "\n\n"); i >= 0 {
			end = i + 1
		}
		list, err := members.ParseChecked(text[:end])
		if err != nil {
			return nil, message.WithHint(fmt.Errorf("this machine's record of the members of %s is damaged, or from a newer envofs", environment),
				"`%s` forgets them", ForgetMembers(environment))
		}
		known, text = append(known, list), strings.TrimPrefix(text[end:], "\n")
	}
	return known, err
}

// pin records the members of a version that was accepted from s, or written to it.
// pinned is what the caller has read of the environment's pin, if it has.
func (s Spec) pin(list *members.List, pinned members.Known) {
	for _, path := range s.pathPins() {
		if held, _ := readPin(path); held != list.Environment {
			writePin(path, list.Environment)
		}
	}
	if slices.Equal(s.repinned(pinned, list), pinned) || os.MkdirAll(pinsDir(), 0o700) != nil {
		return
	}
	if unlock, err := disk.LockDir(pinsDir(), 5*time.Second); err == nil {
		defer unlock()
	}
	before, err := Pinned(list.Environment)
	after := s.repinned(before, list)
	if err != nil || slices.Equal(after, before) {
		return
	}
	var texts []string
	for _, list := range after {
		texts = append(texts, list.Text())
	}
	writePin(pinPath(list.Environment), strings.Join(texts, "\n"))
}

// repinned adds list, and drops those of its relatives that the trust line has overruled.
func (s Spec) repinned(pinned members.Known, list *members.List) members.Known {
	if list.Meets(s.Trust) {
		binding := pinned.Binding(s.Trust, list)
		pinned = slices.DeleteFunc(slices.Clone(pinned), func(l *members.List) bool { return l.Related(list) && !slices.Contains(binding, l) })
	}
	return pinned.With(list)
}

// pinnedPath is the path by which a source is remembered, or "" if its name says what it holds.
func (s Spec) pinnedPath() string {
	if !s.describe().ref.IsZero() {
		return ""
	}
	if _, isVersion := pack.ParseVersionDir(filepath.Base(s.Path)); isVersion {
		return filepath.Dir(s.Path)
	}
	return s.Path
}

// pathPins returns the files that tie a source to its environment: by its path, and by
// its place in a repository, which is the same in every worktree.
func (s Spec) pathPins() (files []string) {
	path := s.pinnedPath()
	if path == "" {
		return nil
	}
	names := []string{path}
	if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		names = append(names, workdir.PlaceInRepository(dir)+"\x00"+filepath.Base(path))
	}
	for _, name := range names {
		files = append(files, filepath.Join(pinsDir(), "paths", fmt.Sprintf("%.16x", sha256.Sum256([]byte(name)))))
	}
	return files
}

// heldEnvironment returns the environment with members that the source's path has
// held, or "", and the files that say so.
func (s Spec) heldEnvironment() (environment string, files []string, err error) {
	if _, err := os.Stat(filepath.Join(pinsDir(), "paths")); err != nil {
		return "", nil, nil //nolint:nilerr // a machine that has met no members looks no further
	}
	for _, path := range s.pathPins() {
		held, err := readPin(path)
		if err != nil {
			return "", nil, err
		}
		if held != "" {
			environment, files = held, append(files, path)
		}
	}
	return environment, files, nil
}

// sharedMark returns the file that says that key has opened this directory without members.
func (s Spec) sharedMark(key *crypto.Key) string {
	if s.Kind != packDirKind && s.Kind != environmentDirKind {
		return ""
	}
	return filepath.Join(pinsDir(), "shared", key.Alias("shared "+s.pinnedPath()))
}

func (s Spec) hasSharedMark(key *crypto.Key) bool {
	_, err := os.Lstat(s.sharedMark(key))
	return err == nil
}

func (s Spec) markShared(key *crypto.Key) {
	if path := s.sharedMark(key); path != "" && !s.hasSharedMark(key) && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		_ = os.WriteFile(path, nil, 0o600)
	}
}
