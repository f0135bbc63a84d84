package workdir

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/quote"
)

// promiseExcludes returns, for each exclude file, the patterns that keep paths
// out of its repository. It enters those files in the journal.
func (j *journal) promiseExcludes(r *record, paths []string) map[string][]string {
	blocks, repositories := map[string][]string{}, map[string]repository{}
	for _, path := range paths {
		dir := filepath.Dir(path)
		repo, known := repositories[dir]
		if !known {
			repo = findRepository(dir)
			repositories[dir] = repo
		}
		relative, inside := below(repo.top, path)
		if !inside || repo.exclude == "" || j.usersOwn(repo.others, relative) {
			continue
		}
		pattern := quote.GitIgnore(relative)
		if blocks[repo.exclude] = append(blocks[repo.exclude], pattern); path != r.Mountpoint {
			// A pattern with a final slash misses a symlink, and shows a real directory again.
			blocks[repo.exclude] = append(blocks[repo.exclude], "!"+pattern+"/")
		}
	}
	for file := range blocks {
		if !slices.Contains(r.Excludes, file) {
			r.Excludes = append(r.Excludes, file)
		}
		if !exists(filepath.Dir(file)) {
			j.willMake(filepath.Dir(file) + "/")
		}
		if !exists(file) {
			j.willMake(file)
		}
	}
	return blocks
}

// usersOwn reports whether a pattern for path would hide the user's work in one
// of the other work trees. `git worktree remove` would then delete it unasked.
func (j *journal) usersOwn(others []string, path string) bool {
	return slices.ContainsFunc(others, func(top string) bool {
		there := filepath.Join(top, path)
		if j.find(func(r *record) bool { return r.Mountpoint == there }) != nil {
			return false
		}
		info, err := os.Lstat(there)
		return err == nil && (info.Mode().IsRegular() || info.IsDir() && strings.Contains("/"+path+"/", "/"+mount.EnvoDir+"/"))
	})
}

// A repository is a git work tree. The zero value is none.
type repository struct {
	top, exclude string
	others       []string // the work trees that share the exclude file
}

// findRepository returns the work tree that holds dir, which need not exist.
func findRepository(dir string) repository {
	for ; ; dir = filepath.Dir(dir) {
		// In a linked worktree or a submodule, .git is a file that points on.
		gitDir := follow(dir, ".git", "gitdir: ", filepath.Join(dir, ".git"))
		if exists(filepath.Join(gitDir, "HEAD")) {
			common := follow(gitDir, "commondir", "", gitDir)
			exclude := filepath.Join(common, "info", "exclude")
			if real, err := filepath.EvalSymlinks(exclude); err == nil {
				exclude = real
			}
			return repository{dir, exclude, slices.DeleteFunc(workTrees(common), func(top string) bool { return top == dir })}
		} else if dir == "/" {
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

// ignoredByGit asks git, since a .gitignore such as "!*/" overrules the exclude file.
func ignoredByGit(path string) bool {
	if findRepository(filepath.Dir(path)).top == "" {
		return false
	}
	git := exec.Command("git", "check-ignore", "--quiet", "--no-index", "--", filepath.Base(path))
	git.Dir = filepath.Dir(path)
	exit, ok := errors.AsType[*exec.ExitError](git.Run())
	return !ok || exit.ExitCode() != 1
}

// writeBlock puts patterns in an exclude file, in place of the block with that
// label. With no patterns, it gives the file back as it was.
func writeBlock(file, label string, patterns []string) error {
	old, err := os.ReadFile(file)
	if len(patterns) == 0 {
		_ = os.Remove(file + pending)
	}
	if ignoreAbsent(err) != nil {
		return fmt.Errorf("cannot keep the links out of git: %w", err)
	}
	updated := withBlock(old, label, patterns)
	if bytes.Equal(updated, old) {
		return nil
	}
	if err = os.Mkdir(filepath.Dir(file), 0o755); err == nil || errors.Is(err, fs.ErrExist) {
		err = replaceFile(file, updated, 0o644)
	}
	if err != nil {
		return fmt.Errorf("cannot update git's exclude file: %w", err)
	}
	return nil
}

// withBlock puts the block first in the file, where it needs no line end that
// the user's text may lack, and where the user's own patterns overrule it.
func withBlock(text []byte, label string, patterns []string) []byte {
	begin := fmt.Sprintf("# >>> envofs %q (`envofs down` removes this block)", label)
	end := fmt.Sprintf("# <<< envofs %q", label)
	body := bytes.TrimPrefix(text, []byte("\uFEFF"))
	bom := string(text[:len(text)-len(body)])

	lines := slices.Collect(strings.Lines(string(body)))
	index := func(marker string) int {
		return slices.IndexFunc(lines, func(line string) bool { return strings.TrimRight(line, "\r\n") == marker })
	}
	var block []string
	if len(patterns) > 0 {
		block = []string{begin + "\n" + strings.Join(patterns, "\n") + "\n" + end + "\n"}
	}
	first, last := index(begin), index(end)
	if first < 0 {
		first, last = 0, -1
	} else if last < first { // someone deleted the end, so only the marker is surely ours
		last = first
	}
	return []byte(bom + strings.Join(slices.Replace(lines, first, last+1, block...), ""))
}
