package disk

import (
	"os"
	"path/filepath"
	"strings"
)

// ConfigDir is where keygen records a keychain or passphrase key.
func ConfigDir() string { return base("XDG_CONFIG_HOME", ".config") }

// DataDir holds the local store of packs.
func DataDir() string { return base("XDG_DATA_HOME", ".local/share") }

// StateDir holds the workdir journal and sealed logins.
func StateDir() string { return base("XDG_STATE_HOME", ".local/state") }

// CacheDir holds ciphertext from registries.
func CacheDir() string { return base("XDG_CACHE_HOME", ".cache") }

// EnvoDir is envo's own directory, which envo places without regard to XDG.
func EnvoDir() string { return ExpandHome("~/.config/envo") }

// ExpandHome replaces a leading "~/" with the home directory.
func ExpandHome(path string) string {
	rest, ok := strings.CutPrefix(path, "~/")
	if !ok {
		return path
	}
	home := os.Getenv("HOME")
	if !filepath.IsAbs(home) {
		// Below a device, reads find nothing and writes fail. An empty HOME
		// must not put a key in the current directory.
		home = "/dev/null/HOME-is-not-set"
	}
	return filepath.Join(home, rest)
}

func base(variable, belowHome string) string {
	dir := os.Getenv(variable)
	if !filepath.IsAbs(dir) {
		dir = ExpandHome("~/" + belowHome)
	}
	return filepath.Join(dir, "envofs")
}
