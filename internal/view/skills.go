package view

import (
	"path"
	"strings"

	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/pack"
)

// skills lists every skill's files. A sealed skill's content is loaded when one of
// them is first read.
func (v View) skills() *fs.Dir {
	skills := new(fs.Dir)
	for _, skill := range v.Pack.Skills() {
		// Neighbours mostly share a directory, so it is looked up once for them.
		var parent *fs.Dir
		var parentPath string
		err := skill.Walk(func(file pack.Header, content pack.Content) {
			dir, base := path.Split(strings.TrimPrefix(file.Path, pack.SkillsDir+"/"))
			if dir != parentPath {
				parent, parentPath = skills.Subdir(strings.TrimSuffix(dir, "/")), dir
			}
			if !file.IsDir() {
				parent.Add(base, &fs.File{Content: content, Executable: file.Executable})
			}
		})
		if err != nil { // not even its names are known, and an empty skill would look intact
			skills.Add(skill.Name+"/SKILL.md", &fs.File{Content: unreadable{err}})
		}
	}
	return skills
}

// unreadable is content that fails every read.
type unreadable struct{ err error }

func (unreadable) Len() int                            { return 1 }
func (unreadable) Sum() uint64                         { return 1 }
func (u unreadable) ReadAt([]byte, int64) (int, error) { return 0, u.err }
