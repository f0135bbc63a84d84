package mount

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
)

// ErrNone means that a directory has no mount.
var ErrNone = errors.New("no environment is mounted")

// Find returns the mount that a command's DIR names: a mountpoint, a path
// inside one, or a workdir. An empty dir means the nearest mount at or above
// the current directory.
func Find(dir string) (Mount, error) {
	start, err := Resolve(dir)
	if err != nil {
		return Mount{}, err
	}
	table, err := ReadTable()
	if err != nil {
		return Mount{}, err
	}
	for at := start; ; at = filepath.Dir(at) {
		m, ok := table.At(at)
		if !ok && (dir == "" || at == start) {
			m, ok = table.In(strings.TrimSuffix(at, "/"+EnvoDir))
		}
		if ok && (dir != "" || !m.planted(at)) {
			return m, nil
		}
		if at == "/" {
			break
		}
	}
	where := "at"
	if dir == "" {
		where = "at or above"
	}
	return Mount{}, message.WithHint(fmt.Errorf("%w %s %s", ErrNone, where, start), "`envofs up SOURCE` attaches one, and `envofs status` lists those that are mounted")
}

// planted reports whether another user could have put m where we would find it
// unasked, as in /tmp. Its variables would then steer our commands.
func (m Mount) planted(dir string) bool {
	if m.owner == os.Geteuid() || m.owner == 0 {
		return false
	}
	info, err := os.Stat(dir)
	return err != nil || info.Mode()&0o002 != 0
}

// Resolve returns the absolute path without symlinks that the mount table
// would show for dir, even if a dead mount is there.
func Resolve(dir string) (string, error) {
	path, err := disk.Absolute(dir)
	if err != nil || dir == "" { // the kernel gives the current directory without symlinks
		return path, err
	}
	// Looking at a mountpoint would wait for its server, which may be stopped.
	if table, _ := ReadTable(); slices.ContainsFunc(table, func(m Mount) bool { return m.Point == path }) {
		return path, nil
	}
	resolved, err := filepath.EvalSymlinks(path)
	if disconnected(err) {
		parent, err := Resolve(filepath.Dir(path))
		return filepath.Join(parent, filepath.Base(path)), err
	}
	if errors.Is(err, os.ErrNotExist) {
		return "", fmt.Errorf("%s: %w", path, os.ErrNotExist)
	}
	return resolved, err
}
