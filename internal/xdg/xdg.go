// Package xdg names the per-user directories of envofs and of envo.
// It creates none of them.
package xdg

import (
	"os"
	"path/filepath"
	"strings"
)

// Config is where keygen records a keychain or passphrase key.
func Config() string { return base("XDG_CONFIG_HOME", ".config") }

// Data holds the local store of packs.
func Data() string { return base("XDG_DATA_HOME", ".local/share") }

// State holds the workdir journal and sealed logins.
func State() string { return base("XDG_STATE_HOME", ".local/state") }

// Cache holds ciphertext from registries.
func Cache() string { return base("XDG_CACHE_HOME", ".cache") }

// Envo is envo's own directory, which envo places without regard to XDG.
func Envo() string { return Expand("~/.config/envo") }

// Expand replaces a leading "~/" with the home directory.
func Expand(path string) string {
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
		dir = Expand("~/" + belowHome)
	}
	return filepath.Join(dir, "envofs")
}
