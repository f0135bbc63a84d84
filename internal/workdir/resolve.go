package workdir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// A resolver follows the symlinks in directory paths. Unlike EvalSymlinks it
// stops at the mountpoint, and goes on through directories that are yet to be made.
type resolver struct {
	mountpoint string
	known      map[string]resolved
}

type resolved struct {
	path    string
	missing []string // the directories to make for it, outermost first
	inMount bool
	blocked bool // by a file, a loop, or a symlink that leads nowhere
}

func (r *resolver) resolve(dir string) resolved {
	if dir == "/" {
		return resolved{path: dir}
	} else if result, ok := r.known[dir]; ok {
		return result
	} else if r.known == nil {
		r.known = map[string]resolved{}
	}
	r.known[dir] = resolved{path: dir, blocked: true} // what a loop finds
	r.known[dir] = r.step(r.resolve(filepath.Dir(dir)), filepath.Base(dir))
	return r.known[dir]
}

func (r *resolver) step(parent resolved, name string) resolved {
	next := parent
	next.path = filepath.Join(parent.path, name)
	next.inMount = parent.inMount || next.path == r.mountpoint
	if next.inMount || next.blocked {
		return next
	}
	info, err := os.Lstat(next.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		next.missing = append(slices.Clone(parent.missing), next.path)
	case err == nil && info.Mode()&fs.ModeSymlink != 0:
		target, _ := os.Readlink(next.path)
		if !filepath.IsAbs(target) {
			target = filepath.Join(parent.path, target)
		}
		followed := r.resolve(filepath.Clean(target))
		if followed.inMount || len(followed.missing) == 0 {
			return followed
		}
		next.blocked = true
	case err != nil || !info.IsDir():
		next.blocked = true
	}
	return next
}
