package workdir

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/envofs/envofs/internal/disk"
)

// A project's .gitignore overrules the exclude file, so a line such as "!.claude/skills/**"
// shows git our links. A deeper .gitignore overrules that in turn, so we make one beside them.
const ignoreName = ".gitignore"

func ignoreFileFor(link string) string { return filepath.Join(filepath.Dir(link), ignoreName) }

// hideFromGit makes a .gitignore beside those of r's links that git would commit. The
// question costs a process, so it is put only after a change, and for the other paths too.
// It returns which paths git saw before.
func (r *record) hideFromGit(failed *failures, others ...string) (seen map[string]bool) {
	var links []string
	if r.mustAskGit || len(r.exposed) > 0 {
		links = r.links()
	}
	seen = seenByGit(slices.Concat(links, others))
	exposed := slices.DeleteFunc(slices.Clone(links), func(link string) bool { return !seen[link] })
	var added []string
	for _, link := range links {
		file := ignoreFileFor(link)
		// Another workdir's block may hide the link now, but goes with that workdir.
		if !slices.Contains(r.IgnoreFiles, file) && (seen[link] && !exists(file) || isOurIgnoreFile(file)) {
			r.IgnoreFiles = append(r.IgnoreFiles, file)
			added = append(added, file)
		}
	}
	if len(added) > 0 {
		failed.add(r.makeIgnoreFiles(added, links))
		exposed = slices.Collect(maps.Keys(seenByGit(exposed)))
	}
	r.exposed, r.mustAskGit = exposed, false
	return seen
}

func (r *record) makeIgnoreFiles(files, links []string) error {
	if err := r.save(); err != nil {
		return err
	}
	for _, file := range files {
		if err := r.writeIgnoreFile(file, ignorePatterns(file, links)); err != nil {
			return err
		}
	}
	return nil
}

// updateIgnoreFiles has r's files list these links, and gives up those that list none.
func (r *record) updateIgnoreFiles(links []string, failed *failures) {
	var kept []string
	for _, file := range r.IgnoreFiles {
		patterns := ignorePatterns(file, links)
		if !isOurIgnoreFile(file) { // it was deleted, or a checkout put the project's there
			patterns, r.mustAskGit = nil, true
		}
		err := r.writeIgnoreFile(file, patterns)
		failed.add(err)
		if err != nil || len(patterns) > 0 {
			kept = append(kept, file)
		}
	}
	r.IgnoreFiles = kept
}

// ignorePatterns hide those of the links that are beside file, and then file too.
func ignorePatterns(file string, links []string) (patterns []string) {
	for _, link := range slices.Sorted(slices.Values(links)) {
		if ignoreFileFor(link) == file {
			patterns = append(patterns, linkPatterns(filepath.Base(link))...)
		}
	}
	if len(patterns) == 0 {
		return nil
	}
	return append(patterns, "/"+ignoreName)
}

// isOurIgnoreFile reports whether a file has the block of any workdir.
func isOurIgnoreFile(file string) bool {
	return bytes.Contains(readIgnoreFile(file), []byte(blockStart))
}

// readIgnoreFile follows no symlink, as git does not.
func readIgnoreFile(file string) []byte {
	if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	text, _ := os.ReadFile(file)
	return text
}

// ignoreLabel marks r's block. Inside the workdir it is no path, so that a renamed
// or copied workdir knows its block without a journal.
func (r *record) ignoreLabel(file string) string {
	if _, inside := below(r.Dir, file); inside {
		return "."
	}
	return r.Label
}

// writeIgnoreFile puts patterns in place of r's block, and removes a file that had
// nothing else. The file is never empty, so an empty one is the user's.
func (r *record) writeIgnoreFile(file string, patterns []string) error {
	edit := func(text []byte) []byte { return withBlock(withoutFiller(text), r.ignoreLabel(file), patterns) }
	pending := file + pendingSuffix
	if old := readIgnoreFile(file); bytes.Equal(edit(old), old) && !exists(pending) {
		return nil
	}
	if repo := findRepository(filepath.Dir(file)); repo.top != "" {
		unlock, err := lockGitDir(repo.exclude)
		if err != nil {
			return err
		}
		defer unlock()
	}
	_ = os.Remove(pending) // a crash left it
	var err error
	switch old := readIgnoreFile(file); {
	case !exists(file) && len(patterns) > 0:
		err = createWhole(file, pending, edit(nil))
	case len(old) == 0:
	case len(edit(old)) == 0:
		err = os.Remove(file)
	default:
		err = editInPlace(file, edit)
	}
	if err != nil {
		return fmt.Errorf("cannot update the file that keeps our links out of git: %w", err)
	}
	return nil
}

// createWhole prepares the file at pending, so that a kill leaves no part of it at path.
func createWhole(path, pending string, text []byte) error {
	defer os.Remove(pending)
	if err := cmp.Or(os.WriteFile(pending, text, 0o666), disk.Sync(pending)); err != nil {
		return err
	}
	return os.Rename(pending, path)
}
