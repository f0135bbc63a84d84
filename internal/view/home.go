package view

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/pack"
)

// HomeFile holds a Home as JSON.
const HomeFile = "secrets/home.json"

// MountNamespace stands for the mount namespace of whoever looks at it.
const MountNamespace = "/proc/self/ns/mnt"

// A Home is what enter links into a container's HOME.
type Home struct {
	Logins []HomeLogin
	// Each of Skills goes into each of SkillDirs, which are below HOME.
	Skills, SkillDirs []string
	// Host identifies what is the host's under any name: the server's mount
	// namespace, its HOME, and the harnesses' directories there.
	Host []string
}

// A HomeLogin is a provider's login, and where its harness reads it.
type HomeLogin struct{ Provider, Path string }

// IsHosts reports whether path leads to something of the host's.
func (h Home) IsHosts(path string) bool { return slices.Contains(h.Host, identity(path)) }

func (v View) home() Home {
	home := Home{Skills: v.Pack.Manifest.SkillNames(pack.Bundled), Host: hostIdentities()}
	for _, l := range v.Logins {
		home.Logins = append(home.Logins, HomeLogin{l.Provider, l.TargetPath})
	}
	for _, h := range v.Harnesses {
		if h.SkillsDir != "" {
			home.SkillDirs = append(home.SkillDirs, skillsBelowHome(h))
		}
	}
	return home
}

// skillsBelowHome returns where h finds skills whatever its working directory.
func skillsBelowHome(h harness.Harness) string {
	return cmp.Or(h.HomeSkillsDir, strings.TrimPrefix(h.SkillsDir, "~/"))
}

// hostIdentities are taken for the first tree, before anything is mounted: a
// server must not follow a user's symlink into its own mount.
var hostIdentities = sync.OnceValue(func() (identities []string) {
	var belowHome []string
	for _, h := range harness.All {
		belowHome = append(belowHome, path.Clean(skillsBelowHome(h)))
	}
	for _, p := range harness.Providers {
		belowHome = append(belowHome, path.Dir(strings.TrimPrefix(p.Path, "~/")))
	}
	paths := []string{MountNamespace, disk.ExpandHome("~/")}
	for _, dir := range belowHome {
		for ; dir != "."; dir = path.Dir(dir) {
			paths = append(paths, disk.ExpandHome("~/"+dir))
		}
	}
	slices.Sort(paths)
	for _, name := range slices.Compact(paths) {
		if id := identity(name); id != "" {
			identities = append(identities, id)
		}
	}
	return identities
})

// identity returns the device and inode that path leads to, or "".
func identity(path string) string {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return ""
	}
	return fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)
}
