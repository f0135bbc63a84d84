package view

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/xdg"
)

// hostIdentities tell enter what is the host's under any name: this process's
// mount namespace, its HOME, and the harnesses' directories there. Each is a
// "device:inode".
//
// They are taken for the first tree, before anything is mounted: a server must
// not follow a user's symlink into its own mount.
var hostIdentities = sync.OnceValue(func() (identities []string) {
	var belowHome []string
	for _, h := range harness.All {
		belowHome = append(belowHome, path.Clean(skillsBelowHome(h)))
	}
	for _, p := range harness.Providers {
		belowHome = append(belowHome, path.Dir(strings.TrimPrefix(p.Path, "~/")))
	}
	paths := []string{"/proc/self/ns/mnt", xdg.Expand("~/")}
	for _, dir := range belowHome {
		for ; dir != "."; dir = path.Dir(dir) {
			paths = append(paths, xdg.Expand("~/"+dir))
		}
	}
	slices.Sort(paths)
	for _, name := range slices.Compact(paths) {
		var stat unix.Stat_t
		if unix.Stat(name, &stat) == nil {
			identities = append(identities, fmt.Sprintf("%d:%d", stat.Dev, stat.Ino))
		}
	}
	return identities
})
