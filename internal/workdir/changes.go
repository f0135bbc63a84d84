package workdir

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// changes are what making room for links did. A workdir's record has those
// inside it, and shared.json has the rest.
type changes struct {
	// Made lists the directories (with a final slash) and exclude files that
	// did not exist before. Each goes when it is empty and no longer needed.
	Made []string `json:"made"`
	// Backups maps the path of a file that gave way to where it was moved.
	Backups map[string]string `json:"backups"`
}

const (
	backupSuffix = ".envofs-backup"
	// pendingSuffix is where a link is prepared. It is fixed, so that one which
	// a crash left behind can be found.
	pendingSuffix = ".envofs-new"
)

func (c changes) withPaths(convert func(string) string) changes {
	keepSlash := func(path string) string {
		if dir, isDir := strings.CutSuffix(path, "/"); isDir {
			return convert(dir) + "/"
		}
		return convert(path)
	}
	return changes{convertList(c.Made, keepSlash), convertMap(c.Backups, convert, convert)}
}

func (c *changes) willMake(path string) {
	if i, found := slices.BinarySearch(c.Made, path); !found {
		c.Made = slices.Insert(c.Made, i, path)
	}
}

func (c *changes) willBackUp(path, backup string) {
	if c.Backups == nil {
		c.Backups = map[string]string{}
	}
	c.Backups[path] = backup
}

// concerning returns those of the changes that were made for these links and exclude files.
func (c changes) concerning(links map[string]string, excludes []string) changes {
	var part changes
	paths := slices.AppendSeq(slices.Clone(excludes), maps.Keys(links))
	for _, made := range c.Made {
		if leadsToAny(made, paths) {
			part.willMake(made)
		}
	}
	for path, backup := range c.Backups {
		if links[path] != "" {
			part.willBackUp(path, backup)
		}
	}
	return part
}

// promise writes down what linking p will change.
func (c *changes) promise(p Place) {
	for _, dir := range p.missingDirs {
		c.willMake(dir + "/")
	}
	if p.State == Displaceable {
		backup := p.Real + backupSuffix
		for n := 2; exists(backup); n++ {
			backup = fmt.Sprintf("%s%s-%d", p.Real, backupSuffix, n)
		}
		c.willBackUp(p.Real, backup)
	}
}

// link makes the link that was promised.
func (c *changes) link(p Place) error {
	if len(p.missingDirs) > 0 {
		perm := fs.FileMode(0o755)
		if p.Private {
			perm = 0o700
		}
		if err := os.MkdirAll(filepath.Dir(p.Real), perm); err != nil {
			return err
		}
	}
	switch p.State {
	case Abandoned:
		return repoint(p.Real, p.text)
	case Displaceable:
		if err := os.Rename(p.Real, c.Backups[p.Real]); err != nil {
			return err
		}
	}
	return os.Symlink(p.text, p.Real)
}

// repoint changes a link's text. An agent may be reading through it, so it is never absent.
func repoint(path, text string) error {
	removePendingLink(path)
	if err := os.Symlink(text, path+pendingSuffix); err != nil {
		return err
	}
	return os.Rename(path+pendingSuffix, path)
}

func removePendingLink(path string) {
	if linkText(path+pendingSuffix) != "" {
		_ = os.Remove(path + pendingSuffix)
	}
}

// linkText returns "" for anything but a symlink.
func linkText(path string) string {
	text, _ := os.Readlink(path)
	return text
}

// unlink removes the link at path if it still has that text, and brings back
// the file that gave way to it.
func (c *changes) unlink(path, text string) error {
	removePendingLink(path)
	if linkText(path) == text {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	// If a new file has taken the path, the backup stays beside it.
	if backup, ok := c.Backups[path]; ok && !exists(path) {
		if err := ignoreAbsent(os.Rename(backup, path)); err != nil {
			return err
		}
	}
	delete(c.Backups, path)
	return nil
}

// tidy removes what was made and none of the paths in use needs, if it is
// empty. What is not empty has become the user's.
func (c *changes) tidy(inUse []string) {
	var kept []string
	for _, made := range slices.Backward(c.Made) { // children before their parents
		dir, isDir := strings.CutSuffix(made, "/")
		switch {
		case leadsToAny(made, inUse):
			kept = slices.Insert(kept, 0, made)
		case isDir:
			_ = syscall.Rmdir(dir)
		default:
			removeEmptyExcludeFile(made)
		}
	}
	c.Made = kept
}

// leadsToAny reports whether an entry of Made is one of paths, or holds one.
func leadsToAny(made string, paths []string) bool {
	dir := strings.TrimSuffix(made, "/")
	return slices.ContainsFunc(paths, func(path string) bool {
		_, inside := below(dir, path)
		return inside || path == dir
	})
}
