package workdir

import (
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/mount"
)

// Sweep clears up a workdir whose record is lost, from what it finds there, and
// reports whether it found anything. usual are all the links that envofs makes,
// with wildcards for the last element of Path and Target.
//
// It removes those links where they dangle, the directories that are then empty,
// and our lines in git's files and in .gitignore files. A workdir that is mounted is left
// alone. If that is in another mount namespace, the error is mount.ErrHidden.
func Sweep(dir string, usual []Link) (found bool, err error) {
	if j, err := readJournal(); err == nil {
		j.dropDamaged(dir)
	}
	if !mayHaveLeftovers(dir) { // spares a lock on a directory that was never a workdir
		return false, nil
	}
	err = locked(dir, func(j journal) error {
		if len(j.at(dir)) == 0 {
			found, err = j.sweep(dir, usual)
		}
		return err
	})
	return found, err
}

func mayHaveLeftovers(dir string) bool {
	table, err := mount.ReadTable()
	if _, mounted := table.In(dir); err != nil || mounted {
		return false
	}
	return exists(filepath.Join(dir, mount.EnvoDir)) || hasBlock(findRepository(dir).exclude, dir)
}

func (j journal) sweep(dir string, usual []Link) (found bool, err error) {
	j.dropDamaged(dir)
	if !mayHaveLeftovers(dir) {
		return false, nil
	}
	r := &record{Dir: dir, Label: dir, Mountpoint: filepath.Join(dir, mount.EnvoDir), Links: map[string]string{}, SharedLinks: map[string]string{}}
	if live := filepath.Join(dir, mount.LiveDir); exists(live) {
		r.Mountpoint = live
	}
	// A user's own links may look like ours. A mountpoint or a block shows that we were here.
	marked := hasBlock(findRepository(dir).exclude, dir)
	if !marked && !isEmptyDir(r.Mountpoint) {
		return false, nil
	}
	dirs := resolver{mountpoint: r.Mountpoint}
	for _, link := range usual {
		r.claimLeftovers(link, &dirs)
	}
	if !marked && len(r.paths()) == 0 {
		return false, nil
	}
	if disk.IsLocked(r.Mountpoint) {
		return false, mount.Hidden(dir)
	}
	r.willMake(r.Mountpoint + "/")
	for _, link := range r.paths() {
		if file := findRepository(filepath.Dir(link)).exclude; hasBlock(file, dir) {
			r.willExclude(file)
		}
	}
	return true, r.undo(nil)
}

// claimLeftovers enters in r the dangling links that match a usual one, and our .gitignore beside them.
func (r *record) claimLeftovers(usual Link, dirs *resolver) {
	pattern := disk.ExpandHome(usual.Path)
	relative := !filepath.IsAbs(pattern)
	if relative {
		pattern = filepath.Join(r.Dir, pattern)
	}
	parent := dirs.resolve(filepath.Dir(pattern))
	if parent.inMount || parent.blocked {
		return
	}
	if file := filepath.Join(parent.path, ignoreName); hasBlock(file, r.ignoreLabel(file)) {
		r.IgnoreFiles = append(r.IgnoreFiles, file)
		r.claimDirs(parent.path)
	}
	entries, _ := os.ReadDir(parent.path)
	for _, entry := range entries {
		link := filepath.Join(parent.path, entry.Name())
		text := linkText(link)
		target := text
		if !filepath.IsAbs(text) {
			target = filepath.Join(parent.path, text)
		}
		inView, inside := below(r.Mountpoint, target)
		if text == "" || !inside || !matches(filepath.Base(pattern), entry.Name()) || !matches(usual.Target, inView) || exists(target) {
			continue
		}
		if _, inWorkdir := below(r.Dir, link); !relative || !inWorkdir {
			r.SharedLinks[link] = text
			if exists(link + backupSuffix) {
				r.sharedCopy.willBackUp(link, link+backupSuffix)
			}
			continue
		}
		r.Links[link] = text
		r.claimDirs(parent.path)
	}
}

// claimDirs has dir and its parents inside the workdir removed, if they end up empty.
func (r *record) claimDirs(dir string) {
	for ; strings.HasPrefix(dir, r.Dir+"/"); dir = filepath.Dir(dir) {
		r.willMake(dir + "/")
	}
}

func matches(pattern, name string) bool {
	matched, _ := path.Match(pattern, name)
	return matched
}

func isEmptyDir(dir string) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && len(entries) == 0
}
