package workdir

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/mount"
)

// A repository is a git work tree. The zero value is none.
type repository struct {
	top, exclude string
	common       string // the git directory that all of its work trees share
	// lock is the file with which `git worktree lock` marks a linked worktree.
	lock   string
	others []string // the work trees that share the exclude file
}

// findRepository returns the work tree that holds dir, which need not exist.
func findRepository(dir string) repository {
	for ; ; dir = filepath.Dir(dir) {
		// In a linked worktree or a submodule, .git is a file that points on.
		gitDir := follow(dir, ".git", "gitdir: ", filepath.Join(dir, ".git"))
		if exists(filepath.Join(gitDir, "HEAD")) {
			common := follow(gitDir, "commondir", "", gitDir)
			repo := repository{top: dir, common: common, exclude: filepath.Join(common, "info", "exclude")}
			repo.others = slices.DeleteFunc(workTrees(common), func(top string) bool { return top == dir })
			if common != gitDir {
				repo.lock = filepath.Join(gitDir, "locked")
			}
			return repo
		}
		if dir == "/" {
			return repository{}
		}
	}
}

func workTrees(gitDir string) (tops []string) {
	if main, ok := strings.CutSuffix(gitDir, "/.git"); ok {
		tops = append(tops, main)
	}
	linked, _ := os.ReadDir(filepath.Join(gitDir, "worktrees"))
	for _, entry := range linked {
		if file := follow(filepath.Join(gitDir, "worktrees", entry.Name()), "gitdir", "", ""); file != "" {
			tops = append(tops, filepath.Dir(file))
		}
	}
	return tops
}

// follow returns the directory that a file in dir names after prefix, or
// otherwise if there is no such file.
func follow(dir, file, prefix, otherwise string) string {
	text, err := os.ReadFile(filepath.Join(dir, file))
	path, ok := strings.CutPrefix(strings.TrimRight(string(text), "\r\n"), prefix)
	if err != nil || !ok {
		return otherwise
	} else if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// seenByGit returns those of the paths that are in a repository which does not ignore
// them. It asks git, since a .gitignore such as "!*/" overrules the exclude file.
func seenByGit(paths []string) map[string]bool {
	tops, byTop := map[string]string{}, map[string][]string{}
	for _, path := range paths {
		dir := filepath.Dir(path)
		if _, known := tops[dir]; !known {
			tops[dir] = findRepository(dir).top
		}
		if relative, _ := below(tops[dir], path); tops[dir] != "" && !strings.HasPrefix(relative, ".git/") {
			byTop[tops[dir]] = append(byTop[tops[dir]], "./"+relative) // a leading colon would have a meaning
		}
	}
	seen := map[string]bool{}
	for top, relatives := range byTop {
		for _, relative := range notIgnored(top, relatives) {
			seen[filepath.Join(top, relative)] = true
		}
	}
	return seen
}

// notIgnored returns nothing where git is missing or does not answer.
func notIgnored(top string, paths []string) (found []string) {
	ctx, cancel := context.WithTimeout(context.Background(), mount.Patience)
	defer cancel()
	git := exec.CommandContext(ctx, "git", "check-ignore", "--no-index", "--verbose", "--non-matching", "--stdin", "-z")
	git.Dir = top
	git.Stdin = strings.NewReader(strings.Join(paths, "\x00") + "\x00")
	output, _ := git.Output() // it also fails if it ignores none
	// Each answer is a file, a line number, the pattern that decided, and the path.
	for fields := strings.Split(string(output), "\x00"); len(fields) > 4; fields = fields[4:] {
		if pattern := fields[2]; pattern == "" || strings.HasPrefix(pattern, "!") {
			found = append(found, fields[3])
		}
	}
	return found
}

// linkPatterns hide a symlink. A pattern with a final slash misses one, and shows a real directory again.
func linkPatterns(path string) []string {
	pattern := message.ForGitIgnore(path)
	return []string{pattern, "!" + pattern + "/"}
}

// promiseGit returns, for each exclude file, the patterns that keep paths out of
// its repository. It enters in r the files of git's that will change.
func (r *record) promiseGit(paths []string) map[string][]string {
	blocks := map[string][]string{}
	repositories := map[string]repository{r.Dir: findRepository(r.Dir)}
	for _, path := range paths {
		dir := filepath.Dir(path)
		repo, known := repositories[dir]
		if !known {
			repo = findRepository(dir)
			repositories[dir] = repo
		}
		relative, inside := below(repo.top, path)
		if !inside || repo.exclude == "" || strings.HasPrefix(relative, ".git/") || repo.hidesUsersWork(relative) {
			continue
		}
		r.willExclude(repo.exclude)
		patterns := linkPatterns(relative)
		if path == r.Mountpoint {
			patterns = []string{message.ForGitIgnore(relative)}
		}
		blocks[repo.exclude] = append(blocks[repo.exclude], patterns...)
	}
	r.WorktreeLock = repositories[r.Dir].lock
	return blocks
}

func (r *record) willExclude(file string) {
	if !slices.Contains(r.Excludes, file) {
		r.Excludes = append(r.Excludes, file)
	}
}

// hidesUsersWork reports whether a pattern for path would hide the user's work in
// one of the other work trees. `git worktree remove` would then delete it unasked.
func (repo repository) hidesUsersWork(path string) bool {
	inEnvoDir := strings.Contains("/"+path+"/", "/"+mount.EnvoDir+"/")
	return slices.ContainsFunc(repo.others, func(top string) bool {
		there := filepath.Join(top, path)
		if inEnvoDir && inAMount(there) { // whose server may be stopped
			return false
		}
		info, err := os.Lstat(there)
		if err != nil {
			return false
		}
		// An empty directory may be about to be mounted, and a full one just was.
		return info.Mode().IsRegular() || inEnvoDir && info.IsDir() && !isEmptyDir(there) && !inAMount(there)
	})
}

func inAMount(path string) bool {
	table, _ := mount.ReadTable()
	_, mounted := table.At(path, filepath.Dir(path))
	return mounted
}

// clearGit takes r's lines out of git's files.
func (r *record) clearGit(failed *failures) {
	// If a directory above the workdir was renamed, the recorded paths lead nowhere.
	if repo := findRepository(r.Dir); r.Ended == nil && hasBlock(repo.exclude, r.Label) {
		r.willExclude(repo.exclude)
		r.WorktreeLock = repo.lock
	}
	for _, file := range r.Excludes {
		failed.add(r.writeBlock(file, nil))
	}
	r.updateIgnoreFiles(nil, failed)
	failed.add(r.editWorktreeLock(false))
}

// lockReason starts each line that we put in a worktree's lock. git shows it to
// whoever tries to remove the worktree, which would fail halfway at the mount.
const lockReason = "run `envofs down` first in "

// editWorktreeLock adds or removes r's line. A lock of the user's own is left alone.
func (r *record) editWorktreeLock(locked bool) error {
	if r.WorktreeLock == "" {
		return nil
	}
	unlock, err := disk.LockDir(filepath.Dir(r.WorktreeLock), mount.Patience)
	if err != nil {
		return ignoreAbsent(err)
	}
	defer unlock()
	old, err := os.ReadFile(r.WorktreeLock)
	if ignoreAbsent(err) != nil {
		return err
	}
	if err == nil && !strings.HasPrefix(string(old), lockReason) {
		return nil
	}
	ours := fmt.Sprintf("%s%q\n", lockReason, r.Label)
	text := strings.ReplaceAll(string(old), ours, "")
	switch {
	case locked && text != string(old):
		return nil
	case locked:
		text += ours
	}
	disk.RemoveStaged(r.WorktreeLock)
	if text == "" {
		return ignoreAbsent(os.Remove(r.WorktreeLock))
	}
	return disk.Replace(r.WorktreeLock, []byte(text), 0o644)
}

// PlaceInRepository names a directory, which has no symlinks in its path. The same
// directory in each work tree of one repository has the same name. In another
// repository it has another, even if that was cloned to the same path later.
func PlaceInRepository(dir string) string {
	repo := findRepository(dir)
	root, inside := dir, "."
	// Anyone can write a .git file that points to a repository, so the repository must know of the work tree too.
	if repo.top != "" && slices.Contains(workTrees(repo.common), repo.top) {
		root = repo.common
		inside, _ = filepath.Rel(repo.top, dir)
	}
	return fmt.Sprintf("%s\x00%d\x00%s", root, identify(root).Born, inside)
}
