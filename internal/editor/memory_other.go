//go:build !linux

package editor

import "golang.org/x/sys/unix"

// inMemory reports whether the files in dir are kept off the disk.
func inMemory(dir string) bool {
	var filesystem unix.Statfs_t
	return unix.Statfs(dir, &filesystem) == nil && unix.ByteSliceToString(filesystem.Fstypename[:]) == "tmpfs"
}
