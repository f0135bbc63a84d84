package workdir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/mount"
)

// A Link is a symlink that should lead into the mount.
type Link struct {
	// Path is relative to the workdir, starts with "~/", or is absolute.
	Path string
	// Target is relative to the mountpoint.
	Target string
	// Private closes the directories that are made for it to other users.
	Private bool
	// Displaces, if set, reports whether the user's file at a path may be moved
	// aside until the link goes.
	Displaces func(path string) bool
}

// A State is what stands where a link belongs.
type State int

// The states.
const (
	Linked       State = iota // the link, or one of the user's that does the same
	Free                      // nothing
	Abandoned                 // a link that envofs made, and that leads nowhere useful
	Shared                    // a link into another live mount
	Taken                     // something of the user's
	Displaceable              // a file of the user's that gives way
)

// A Place is a Link, and what stands at its path.
type Place struct {
	Link
	State State
	// Real is the absolute Path, without symlinks in its parents.
	Real string
	// IgnoreLine is set if git would commit the link. It is the line that the
	// .gitignore in the link's directory lacks.
	IgnoreLine string

	text        string   // of the link
	missingDirs []string // parents to make, outermost first
	outside     bool     // other workdirs may want it too
}

func (p Place) needsLink() bool {
	return p.State == Free || p.State == Abandoned || p.State == Displaceable
}

// A surveyor looks at the places of one workdir. It never looks inside the
// mount, since the mount's own server uses it.
type surveyor struct {
	*record
	dirs   resolver
	others func() []*record
}

// survey returns a place for each link, but only one for each real path:
// harnesses share paths, by name or through the user's symlinks.
func (r *record) survey(links []Link) []Place {
	s := surveyor{record: r, dirs: resolver{mountpoint: r.Mountpoint}}
	s.others = sync.OnceValue(func() []*record {
		j, _ := readJournal() // without it, a link's text tells whose it is
		return j.others(r)
	})
	var places []Place
	seen := map[string]bool{}
	for _, link := range links {
		if p := s.examine(link); !seen[p.Real] {
			places = append(places, p)
			seen[p.Real] = true
		}
	}
	return places
}

func (s *surveyor) examine(link Link) Place {
	path, target := disk.ExpandHome(link.Path), filepath.Join(s.Mountpoint, link.Target)
	relative := !filepath.IsAbs(path)
	if relative {
		path = filepath.Join(s.Dir, path)
	}
	parent := s.dirs.resolve(filepath.Dir(path))
	p := Place{Link: link, Real: filepath.Join(parent.path, filepath.Base(path)), text: target, missingDirs: parent.missing}
	_, inside := below(s.Dir, p.Real)
	p.outside = !relative || !inside
	if relative { // and so is its text, which then holds wherever the workdir is bound
		p.text, _ = filepath.Rel(parent.path, target)
	}
	switch {
	case p.Real == target:
		p.State = Linked
	case parent.inMount || parent.blocked:
		p.State = Taken
	default:
		p.State = s.judge(p)
	}
	if p.State == Linked && slices.Contains(s.exposed, p.Real) {
		p.IgnoreLine = message.ForGitIgnore(filepath.Base(p.Real))
	}
	return p
}

func (s *surveyor) judge(p Place) State {
	text, err := os.Readlink(p.Real)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Free
	case err != nil && p.Displaces != nil && p.Displaces(p.Real):
		return Displaceable
	case err != nil:
		return Taken
	case text == p.text:
		return Linked
	case text == s.Links[p.Real] || text == s.SharedLinks[p.Real]: // from before a rename
		return Abandoned
	case !p.outside:
		return Taken
	}
	owner := ownerOf(s.others(), p.Real, text)
	switch {
	case owner == nil:
		return s.judgeUnclaimed(p, text)
	case owner.alive():
		return Shared
	}
	return Abandoned
}

// judgeUnclaimed judges a link that no record has. If it is ours all the same,
// its record was lost or is in another journal.
func (s *surveyor) judgeUnclaimed(p Place, text string) State {
	view, ours := strings.CutSuffix(text, "/"+p.Target)
	if !ours || !filepath.IsAbs(view) {
		return Taken
	}
	if filepath.Clean(view) == s.Mountpoint {
		return Linked
	}
	table, _ := mount.ReadTable()
	m, mounted := table.At(filepath.Clean(view), strings.TrimSuffix(view, "/"+mount.EnvoDir))
	// In a container, .envo/enter marks its links with a "/." after the view.
	namesAView := strings.Contains(view+"/", "/"+mount.EnvoDir+"/") || strings.HasSuffix(view, "/.")
	switch {
	case mounted && !m.Dead():
		return Shared
	case mounted, namesAView && !exists(text):
		return Abandoned
	}
	return Taken
}

// ownerOf returns the record that has a shared link with that path and text, or nil.
func ownerOf(records []*record, path, text string) *record {
	for _, r := range records {
		if text != "" && r.SharedLinks[path] == text {
			return r
		}
	}
	return nil
}
