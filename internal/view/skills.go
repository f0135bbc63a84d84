package view

import (
	"path"
	"strings"

	"github.com/envofs/envofs/fs"
	"github.com/envofs/envofs/pack"
)

func (v View) skills() *fs.Dir {
	skills := new(fs.Dir)
	for _, name := range v.Pack.Manifest.SkillNames(pack.Bundled) {
		// Neighbours mostly share a directory, so it is looked up once for them.
		var parent *fs.Dir
		var parentPath string
		for _, file := range v.Pack.Skill(name) {
			dir, base := path.Split(strings.TrimPrefix(file.Path, pack.SkillsDir+"/"))
			if dir != parentPath {
				parent, parentPath = skills.Subdir(strings.TrimSuffix(dir, "/")), dir
			}
			if !file.IsDir() {
				parent.Add(base, &fs.File{Content: file.Content, Executable: file.Executable})
			}
		}
	}
	return skills
}
