// Package disk holds the file operations that several packages need done one
// way: reading, creating or replacing a file whole, flushing, waiting for a lock or a
// pipe, resolving a path, and finding our directories in the home.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
)

// A Staged file is the next content of a path. It is on disk, under a hidden
// name in the same directory.
type Staged struct {
	file *renameio.PendingFile
	dir  string
}

// Stage writes content beside path, and leaves path as it is. A file that is
// already at path passes its permissions on; a new one gets perm.
func Stage(path string, content []byte, perm fs.FileMode) (*Staged, error) {
	return StageStream(path, perm, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// StageStream is Stage for the content that write produces.
func StageStream(path string, perm fs.FileMode, write func(io.Writer) error) (*Staged, error) {
	dir := filepath.Dir(path)
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithPermissions(perm), renameio.WithExistingPermissions())
	if err != nil {
		return nil, err
	}
	staged := &Staged{file, dir}
	if err := write(file); err != nil {
		staged.Discard()
		return nil, err
	}
	return staged, nil
}

// Commit puts the content in place, where it survives a power cut.
func (s *Staged) Commit() error {
	defer s.Discard()
	if err := s.file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return Sync(s.dir)
}

// Discard removes the staged file. After Commit it does nothing.
func (s *Staged) Discard() { _ = s.file.Cleanup() }

// Replace gives path new content, whole or not at all. It is Stage and Commit.
func Replace(path string, content []byte, perm fs.FileMode) error {
	staged, err := Stage(path, content, perm)
	if err != nil {
		return err
	}
	return staged.Commit()
}

// IsAbsent reports whether err says that a path leads to nothing.
func IsAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// RemoveStaged removes what a killed process had staged for path. The caller
// must hold a lock that keeps others from staging it now.
func RemoveStaged(path string) {
	dir := filepath.Dir(path)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.TrimRight(entry.Name(), "-0123456789") == "."+filepath.Base(path) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

// RemoveAbandoned removes the temporary files in dir that have this prefix and are
// older than age, as a killed process leaves them.
func RemoveAbandoned(dir, prefix string, age time.Duration) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && strings.HasPrefix(entry.Name(), prefix) && time.Since(info.ModTime()) > age {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
