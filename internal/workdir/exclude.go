package workdir

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/mount"
)

// writeBlock puts patterns in an exclude file, in place of r's block. With no
// patterns, it gives the file back as it was.
func (r *record) writeBlock(file string, patterns []string) error {
	edit := func(text []byte) []byte { return withBlock(withoutFiller(text), r.Label, patterns) }
	old, err := peek(file)
	if ignoreAbsent(err) == nil && bytes.Equal(edit(old), old) {
		return nil
	}
	if !exists(file) {
		if err := r.promiseExcludeFile(file); err != nil {
			return err
		}
	}
	err = editExcludeFile(file, edit)
	if err == nil {
		err = disk.Sync(file)
	}
	if err != nil {
		return fmt.Errorf("cannot update git's exclude file: %w", err)
	}
	return nil
}

func (r *record) promiseExcludeFile(file string) error {
	return r.withShared(func(s *sharedChanges) {
		if !exists(filepath.Dir(file)) {
			s.willMake(filepath.Dir(file) + "/")
		}
		if !exists(file) {
			s.willMake(file)
		}
	})
}

// peek reads a file, and fails where it would have to wait for a lease.
func peek(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

func hasBlock(file, label string) bool {
	text, _ := peek(file)
	begin, _ := blockMarkers(label)
	return bytes.Contains(text, []byte(begin))
}

// lockGitDir keeps other envofs processes, of any user, away from an exclude file.
func lockGitDir(exclude string) (unlock func(), err error) {
	return disk.LockDir(filepath.Dir(filepath.Dir(exclude)), mount.Patience)
}

func editExcludeFile(path string, edit func([]byte) []byte) error {
	unlock, err := lockGitDir(path)
	if err != nil {
		return err
	}
	defer unlock()
	if err := os.Mkdir(filepath.Dir(path), 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return editInPlace(path, edit)
}

// editInPlace rewrites a file. Renaming a new one over it would lose a line that
// the user appends meanwhile.
func editInPlace(path string, edit func([]byte) []byte) error {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	defer file.Close()
	holdOthersOff(file)
	old, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	return overwrite(file, len(old), edit(old))
}

// A rewritable is the part of a file that overwrite uses.
type rewritable interface {
	io.WriterAt
	Truncate(size int64) error
}

// overwrite gives a file of that size new text. After each of its steps the file
// holds the old text or the new, and at most a comment after it. So neither a
// kill nor a full disk costs the user a line.
func overwrite(file rewritable, size int, text []byte) error {
	if size < len(text)+minFiller {
		room := filler(max(len(text)-size, 0) + minFiller)
		if _, err := file.WriteAt(room, int64(size)); err != nil {
			_ = file.Truncate(int64(size)) // err says more
			return err
		}
		size += len(room)
	}
	if _, err := file.WriteAt(slices.Concat(text, filler(size-len(text))), 0); err != nil {
		return err
	}
	return file.Truncate(int64(len(text)))
}

const (
	fillerStart = "\n# envofs was interrupted here "
	minFiller   = len(fillerStart) + len("\n")
)

func filler(size int) []byte { return []byte(fillerStart + strings.Repeat("#", size-minFiller) + "\n") }

// withoutFiller drops what an interrupted overwrite left at the end.
func withoutFiller(text []byte) []byte {
	for {
		start := bytes.LastIndex(text, []byte(fillerStart))
		if start < 0 || len(text)-start < minFiller || !bytes.Equal(text[start:], filler(len(text)-start)) {
			return text
		}
		text = text[:start]
	}
}

func removeEmptyExcludeFile(path string) {
	unlock, err := lockGitDir(path)
	if err != nil {
		return // an empty file does no harm
	}
	defer unlock()
	if info, err := os.Lstat(path); err == nil && info.Size() == 0 {
		_ = syscall.Unlink(path)
	}
}

const blockStart = "# >>> envofs "

func blockMarkers(label string) (begin, end string) {
	return fmt.Sprintf("%s%q (`envofs down` removes this block)", blockStart, label), fmt.Sprintf("# <<< envofs %q", label)
}

// withBlock puts the block first in the file, where it needs no line end that
// the user's text may lack, and where the user's own patterns overrule it.
func withBlock(text []byte, label string, patterns []string) []byte {
	begin, end := blockMarkers(label)
	body := bytes.TrimPrefix(text, []byte("\uFEFF"))
	bom := string(text[:len(text)-len(body)])

	lines := slices.Collect(strings.Lines(string(body)))
	index := func(marker string) int {
		return slices.IndexFunc(lines, func(line string) bool { return strings.TrimRight(line, "\r\n") == marker })
	}
	var block []string
	if len(patterns) > 0 {
		block = []string{begin + "\n" + strings.Join(patterns, "\n") + "\n" + end + "\n"}
	}
	first, last := index(begin), index(end)
	if first < 0 {
		first, last = 0, -1
	} else if last < first { // someone deleted the end, so only the marker is surely ours
		last = first
	}
	return []byte(bom + strings.Join(slices.Replace(lines, first, last+1, block...), ""))
}
