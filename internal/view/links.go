package view

import (
	"path/filepath"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/mount"
	"github.com/envofs/envofs/internal/workdir"
	"github.com/envofs/envofs/pack"
)

// Links lists the symlinks through which a workdir reaches an attached view,
// apart from those of logins.
func Links(m pack.Manifest, harnesses []harness.Harness, envoDir string) []workdir.Link {
	return links(m.SkillNames(pack.Bundled), m.EnvFileName(), harnesses, envoDir)
}

// UsualLinks lists every link that any pack could have, with wildcards.
func UsualLinks() []workdir.Link {
	all := links([]string{"*"}, "*", harness.All, mount.LiveDir)
	for _, p := range harness.Providers {
		if p.Path != "" {
			all = append(all, workdir.Link{Path: p.Path, Target: LoginTarget("*")})
		}
	}
	return all
}

func links(skills []string, envFile string, harnesses []harness.Harness, envoDir string) []workdir.Link {
	var all []workdir.Link
	add := func(path, target string) { all = append(all, workdir.Link{Path: path, Target: target}) }
	for _, h := range harnesses {
		if h.SkillsDir == "" {
			continue
		}
		for _, skill := range skills {
			add(h.SkillsDir+"/"+skill, SkillsDir+"/"+skill)
		}
		// h.ContextFile is never linked. It would switch off a context file of the
		// project's that has another name, and be in the way of a new one.
		if h.FrontMatterRule != "" {
			add(h.FrontMatterRule, FrontMatterRule)
		}
		if h.RulesFile != "" {
			add(h.RulesFile, ContextFile)
		} else {
			add(h.SkillsDir+"/"+noticeName, NoticeSkill)
		}
	}
	add(EnvFileDir+"/"+envFile, EnvFile)
	if envoDir == mount.LiveDir {
		for _, name := range Entries {
			add(mount.EnvoDir+"/"+name, name)
		}
	}
	return all
}

// LoginTarget returns the path of a provider's login below .envo.
func LoginTarget(provider string) string { return LoginsDir + "/" + provider }

// Linkable reports whether a login's path says where it goes. A relative one does not.
func Linkable(path string) bool { return filepath.IsAbs(disk.ExpandHome(path)) }
