package mount

import "strings"

// IsGenericOption holds for a mount option that is meant for mount(8) or systemd, or for
// any filesystem. The view is always read-only, nosuid and nodev.
func IsGenericOption(name string) bool {
	switch strings.TrimPrefix(name, "no") {
	case "", "defaults", "auto", "fail", "_netdev", "comment", "user", "users", "owner", "group", "ro", "rw",
		"suid", "dev", "exec", "sync", "async", "dirsync", "atime", "diratime", "relatime", "strictatime", "lazytime":
		return true
	}
	return strings.HasPrefix(strings.ToLower(name), "x-")
}
