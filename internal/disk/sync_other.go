//go:build !linux

package disk

import "golang.org/x/sys/unix"

func syncFilesystem(dir string) error {
	if err := unix.Sync(); err != nil {
		return err
	}
	return Sync(dir) // on macOS this also empties the drive's cache
}
