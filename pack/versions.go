package pack

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Versions describes an environment directory, which holds v1, v2 and so on.
type Versions struct {
	// Newest is the highest pack directory that has a manifest, or "".
	Newest string
	// Highest is the highest number in use, counting unfinished directories.
	Highest int
}

// ListVersions reads an environment directory.
func ListVersions(dir string) (Versions, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return Versions{}, err
	}
	var versions Versions
	newest := 0
	for _, entry := range entries {
		n, _ := strconv.Atoi(strings.TrimPrefix(entry.Name(), "v"))
		if n < 1 || entry.Name() != VersionDir(n) {
			continue
		}
		versions.Highest = max(versions.Highest, n)
		if path := filepath.Join(dir, entry.Name()); n > newest && IsPackDir(path) {
			newest, versions.Newest = n, path
		}
	}
	return versions, nil
}

// VersionDir is the name of version n in an environment directory.
func VersionDir(n int) string { return "v" + strconv.Itoa(n) }

// IsPackDir reports whether dir is a finished pack: its manifest is written last.
func IsPackDir(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ManifestFile))
	return err == nil
}
