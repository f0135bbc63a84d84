package run

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/agent"
	"github.com/envofs/envofs/internal/login"
	"github.com/envofs/envofs/internal/view"
)

// ourMark is in the text of each link that furnishHome makes, between the view
// and the path in it. It leads nowhere else, and tells ours from the user's.
const ourMark = "/./"

// furnishHome links a view's logins and skills into a container's HOME, where
// nothing exists. It leaves the host alone, where nothing would undo the links.
func furnishHome(plan view.Home, envo string, command agent.Command, report Reporter) {
	home := os.Getenv("HOME")
	if !filepath.IsAbs(home) || plan.IsHosts(view.MountNamespace) || plan.IsHosts(home) {
		return
	}
	var unlinked []string
	for _, l := range plan.Logins {
		below, inHome := strings.CutPrefix(l.Path, "~/")
		if !inHome || !filepath.IsLocal(below) {
			report.Say("the login of %s is not linked, since its path is not below HOME", l.Provider)
			continue
		}
		if err := login.CheckLink(l.Provider, command.Program(l.Provider)); err != nil {
			report.Error(fmt.Errorf("the login of %s is not linked: %w", l.Provider, err))
			continue
		}
		path := filepath.Join(home, below)
		links := map[string]string{filepath.Base(path): envo + ourMark + view.LoginsDir + "/" + l.Provider}
		if linkInto(filepath.Dir(path), links, plan) != nil {
			unlinked = append(unlinked, l.Provider)
		}
	}
	skills := map[string]string{}
	for _, name := range plan.Skills {
		skills[name] = envo + ourMark + view.SkillsDir + "/" + name
	}
	for _, dir := range plan.SkillDirs {
		if linkInto(filepath.Join(home, dir), skills, plan) != nil {
			unlinked = append(unlinked, dir)
		}
	}
	if len(unlinked) > 0 {
		report.Say("not linked, since HOME is not writable there: %s", strings.Join(unlinked, " "))
	}
}

// linkInto makes links in dir, by name and target, after removing those of ours
// that lead nowhere. It leaves alone a dir that is bound in from the host's HOME.
func linkInto(dir string, links map[string]string, plan view.Home) error {
	existing := dir
	for !isDir(existing) {
		existing = filepath.Dir(existing)
	}
	if plan.IsHosts(existing) {
		return nil
	}
	entries, _ := os.ReadDir(dir) // it may be yet to be made
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); entry.Type() == fs.ModeSymlink && isStale(path) {
			_ = os.Remove(path) // another enter may have been quicker
		}
	}
	for name, target := range links {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		if err := os.Symlink(target, filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isStale(link string) bool {
	text, _ := os.Readlink(link)
	ours := slices.ContainsFunc([]string{view.LoginsDir, view.SkillsDir}, func(dir string) bool { return strings.Contains(text, ourMark+dir+"/") })
	if !ours {
		return false
	}
	_, err := os.Stat(link)
	return err != nil
}
