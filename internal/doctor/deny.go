package doctor

import (
	"encoding/json"
	"path"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/envofs/envofs/harness"
	"github.com/envofs/envofs/internal/disk"
	"github.com/envofs/envofs/internal/mount"
)

// A DenyRule is a line of an agent's settings that keeps it out of .envo. A rule
// such as Read(**/.env*) is meant for env files, and catches the mount by accident.
type DenyRule struct{ Harness, File, Rule string }

// DenyRules reads the settings of the harnesses that a workdir is up for.
func DenyRules(workdir string, harnesses []harness.Harness) []DenyRule {
	var found []DenyRule
	for _, h := range harnesses {
		for _, file := range h.PermissionFiles {
			location := disk.ExpandHome(file)
			if !filepath.IsAbs(location) {
				location = filepath.Join(workdir, location)
			}
			var settings struct{ Permissions struct{ Deny []string } }
			text, _ := disk.ReadRegular(location, 1<<20, nil) // the agent could not read it either
			_ = json.Unmarshal(text, &settings)
			for _, rule := range settings.Permissions.Deny {
				if coversMount(rule, workdir) {
					found = append(found, DenyRule{h.Name, file, rule})
				}
			}
		}
	}
	return found
}

// coversMount reports whether a rule denies reading the workdir's .envo. The
// patterns are those of gitignore, with "//" for the root and "~/" for home.
func coversMount(rule, workdir string) bool {
	pattern, isRead := strings.CutPrefix(rule, "Read(")
	if !isRead {
		return false
	}
	pattern = strings.TrimSuffix(strings.TrimSuffix(strings.TrimSuffix(pattern, ")"), "/**"), "/")
	target := mount.EnvoDir
	if strings.HasPrefix(pattern, "//") || strings.HasPrefix(pattern, "~/") {
		pattern, target = disk.ExpandHome(pattern), filepath.Join(workdir, target)
	}
	matched, _ := doublestar.Match(path.Join("/", strings.NewReplacer("{", `\{`, "}", `\}`).Replace(pattern)), path.Join("/", target))
	return matched
}

func (f Facts) checkDenyRules(r *Report) {
	for _, d := range f.DenyRules {
		check := r.add(Warn, "deny-rule", "the deny rule %s in %s also covers %s, so %s cannot read the skills, nor reach the secrets from its sandbox",
			d.Rule, d.File, mount.EnvoDir, d.Harness)
		if before, after, found := strings.Cut(d.Rule, ".env*"); found {
			check.fix("replace it with %s.env%s and %[1]s.env.*%[2]s", before, after)
		} else {
			check.fix("narrow it, as to Read(**/.env) and Read(**/.env.*); envofs itself keeps agents from the secret files")
		}
	}
}
