package disk

import (
	"io/fs"
	"os"
	"path/filepath"
)

// fewEntries is how many are flushed one by one. A flush of the whole
// filesystem costs less than thousands of those, but waits for every other
// program's writes too.
const fewEntries = 64

// Sync flushes a file, or the list of names in a directory.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}

// SyncTree flushes dir and everything below it.
func SyncTree(dir string) error {
	var paths []string
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		if len(paths) > fewEntries {
			return fs.SkipAll
		}
		return err
	})
	if len(paths) > fewEntries {
		return syncFilesystem(dir)
	}
	if err != nil {
		return err
	}
	for _, path := range paths {
		if err := Sync(path); err != nil {
			return err
		}
	}
	return nil
}
