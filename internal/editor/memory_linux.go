package editor

import "golang.org/x/sys/unix"

// inMemory reports whether the files in dir are kept off the disk.
func inMemory(dir string) bool {
	var filesystem unix.Statfs_t
	if unix.Statfs(dir, &filesystem) != nil {
		return false
	}
	kind := uint32(filesystem.Type) // the field's own type depends on the processor
	return kind == unix.TMPFS_MAGIC || kind == unix.RAMFS_MAGIC
}
