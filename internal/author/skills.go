package author

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/view"
	"github.com/envofs/envofs/pack"
)

// skillName is the last element of dir, also when that is "." or a symlink.
func skillName(dir string) string {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	return filepath.Base(dir)
}

// findSkills replaces each folder of skills in Skill with the skills in it.
func (c *Changes) findSkills(say noter) {
	var dirs []string
	for _, dir := range c.Skill {
		skills, others := skillsIn(dir)
		if len(others) > 0 {
			say("%s is a folder of skills, and these are part of none: %s", dir, message.Some(others))
		}
		dirs = append(dirs, skills...)
	}
	c.Skill = dirs
}

// skillsIn returns the skills that --skill DIR means, and the paths that it leaves out.
func skillsIn(dir string) (skills, others []string) {
	const deepest = 2 // as in DIR/GROUP/NAME
	skills, others = skillsBelow(dir, deepest)
	if len(skills) == 0 { // a skill need not have a SKILL.md
		return []string{dir}, nil
	}
	return skills, others
}

// skillsBelow returns the directories at or below dir that have a SKILL.md, and the
// paths that are in none of them.
func skillsBelow(dir string, depth int) (skills, others []string) {
	if _, err := os.Lstat(filepath.Join(dir, "SKILL.md")); err == nil {
		return []string{dir}, nil
	}
	if depth == 0 {
		return nil, []string{dir}
	}
	entries, _ := os.ReadDir(dir) // what cannot be listed is named among the others
	for _, entry := range entries {
		// `up` puts a skill of its own among a workdir's.
		if name := entry.Name(); name != ".git" && name != "node_modules" && name != path.Base(view.NoticeSkill) {
			found, rest := skillsBelow(filepath.Join(dir, name), depth-1)
			skills, others = append(skills, found...), append(others, rest...)
		}
	}
	if len(skills) == 0 {
		return nil, []string{dir}
	}
	return skills, others
}

func (c Changes) checkSkillNames() error {
	if slices.Contains(c.SkillRef, "") || slices.Contains(c.Skill, "") {
		return errors.New("--skill and --skill-ref cannot be empty")
	}
	names := slices.Concat(c.SkillRef, c.DropSkill)
	for _, dir := range c.Skill {
		skills, _ := skillsIn(dir)
		for _, skill := range skills {
			names = append(names, skillName(skill))
		}
	}
	return checkOnce("--skill, --skill-ref and --drop-skill", names)
}

func (c Changes) applySkills(d *pack.Draft, note noter) error {
	for _, name := range c.DropSkill {
		if !dropSkill(d, name) {
			return errAbsent("--drop-skill", "skill", name)
		}
	}
	for _, dir := range c.Skill {
		name := skillName(dir)
		skill, err := pack.ReadSkill(dir, name, refuseSecretFiles())
		if err == nil && !pack.HasFile(skill.Files) {
			err = errors.New("it has no files")
		}
		if err != nil {
			return message.WithHint(fmt.Errorf("cannot read the skill in %s: %w", dir, err),
				"--skill takes the directory that holds a SKILL.md, or a folder of such directories")
		}
		dropSkill(d, name)
		d.Manifest.Skills = append(d.Manifest.Skills, pack.Skill{Name: name, Kind: pack.Bundled})
		d.SkillFiles = append(d.SkillFiles, skill.Files...)
		if len(skill.CopiedModules) > 0 {
			note("in the skill %q these symlinks became copies, which may not find their dependencies: %s; `npm install --install-links` makes a node_modules without them",
				name, message.Some(skill.CopiedModules))
		}
	}
	for _, name := range c.SkillRef {
		dropSkill(d, name)
		d.Manifest.Skills = append(d.Manifest.Skills, pack.Skill{Name: name, Kind: pack.Referenced})
	}
	return nil
}

func dropSkill(d *pack.Draft, name string) (found bool) {
	count := len(d.Manifest.Skills)
	d.Manifest.Skills = slices.DeleteFunc(d.Manifest.Skills, func(s pack.Skill) bool { return s.Name == name })
	if len(d.Manifest.Skills) == count {
		return false
	}
	prefix := pack.SkillsDir + "/" + name + "/" // --from may have brought its files
	d.SkillFiles = slices.DeleteFunc(d.SkillFiles, func(f pack.File) bool { return strings.HasPrefix(f.Path, prefix) })
	return true
}
